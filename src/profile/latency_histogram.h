// How long many calls took, within 2%, in memory that does not grow with their number.
#pragma once
#include <cstdint>
#include <map>

namespace sonde::profile {

// Times are in nanoseconds, and buckets those of kernel/bpf/latency_buckets.h.
class LatencyHistogram {
 public:
  static uint64_t start_of(uint32_t bucket);

  void add(uint64_t time);
  void add_to_bucket(uint32_t bucket, uint64_t count);
  void add(const LatencyHistogram& other);

  uint64_t count() const { return count_; }
  const std::map<uint32_t, uint64_t>& buckets() const { return buckets_; }  // None is empty.
  uint32_t bucket_of_rank(uint64_t rank) const;                             // The quickest call has the rank 1.
  // The time within which that share of the calls ended. 0 without calls.
  uint64_t percentile(double percent) const;

 private:
  std::map<uint32_t, uint64_t> buckets_;
  uint64_t count_ = 0;
};

}  // namespace sonde::profile
