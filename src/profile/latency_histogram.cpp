#include "profile/latency_histogram.h"

#include <cmath>

#include "kernel/bpf/latency_buckets.h"

namespace sonde::profile {

uint64_t LatencyHistogram::start_of(uint32_t bucket) {
  if (bucket < 2 * latency_steps) return bucket;
  return uint64_t{latency_steps + bucket % latency_steps} << (bucket / latency_steps - 1);
}

void LatencyHistogram::add(uint64_t time) { add_to_bucket(latency_bucket_of(time), 1); }

void LatencyHistogram::add_to_bucket(uint32_t bucket, uint64_t count) {
  if (count != 0) buckets_[bucket] += count;
  count_ += count;
}

void LatencyHistogram::add(const LatencyHistogram& other) {
  for (const auto& [bucket, count] : other.buckets_) add_to_bucket(bucket, count);
}

uint32_t LatencyHistogram::bucket_of_rank(uint64_t rank) const {
  for (const auto& [bucket, count] : buckets_) {
    if (rank <= count) return bucket;
    rank -= count;
  }
  return buckets_.empty() ? 0 : buckets_.rbegin()->first;
}

uint64_t LatencyHistogram::percentile(double percent) const {
  // One slow call in a hundred is to show in the 99th.
  const auto rank = static_cast<uint64_t>(std::floor(percent / 100 * static_cast<double>(count_) + 1e-6)) + 1;
  const uint32_t bucket = bucket_of_rank(rank);
  return (start_of(bucket) + start_of(bucket + 1)) / 2;
}

}  // namespace sonde::profile
