// Sampled loads and stores, counted by where they found their data.
#pragma once
#include <array>
#include <cstddef>
#include <cstdint>

namespace sonde::features {

enum class AccessCount {
  records,
  locked,
  undecoded,  // Neither a load nor a store.
  loads,
  load_without_address,
  load_uncached,
  load_io,
  load_miss,
  fill_buffer,
  l1,
  l2,
  last_level,
  local_modified,  // HITM: the line was modified in another core's cache.
  remote_modified,
  remote_clean,
  local_peer,  // Arm's form of the same: the line came from another core's cache.
  remote_peer,
  local_ram,
  remote_ram,
  blocked_by_data,
  blocked_by_address,
  load_cycles,  // The sum of the loads' latencies.
  stores,
  store_without_address,
  store_uncached,
  store_l1_hit,
  store_l1_miss,
  store_unknown_level,
  end,
};

class AccessCounts {
 public:
  // `weight` is the sum over the samples.
  void add(uint64_t data_src, uint64_t address, uint64_t weight, uint64_t samples = 1);
  AccessCounts& operator+=(const AccessCounts& other);
  uint64_t operator[](AccessCount count) const { return counts_[static_cast<size_t>(count)]; }

 private:
  std::array<uint64_t, static_cast<size_t>(AccessCount::end)> counts_{};
};

}  // namespace sonde::features
