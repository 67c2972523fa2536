#include "features/c2c/access_counts.h"

#include <optional>

#include "profile/keys/memory_access.h"

namespace sonde::features {
namespace {

// The older flags for the level, made from the newer number where a PMU gives only that.
uint64_t level_flags_of(const profile::MemoryAccess& access) {
  namespace flag = profile::memory_flag;
  if (access.level_bits >= flag::l1 || access.level_bits & flag::miss) return access.level_bits;
  switch (access.level_number) {
    case 1:
      return flag::hit | flag::l1;
    case 2:
      return flag::hit | flag::l2;
    case 3:
    case 4:
    case 11:
      return flag::hit | (access.is_remote ? flag::remote_cache : flag::l3);
    case 5:
    case 12:
      return flag::hit | flag::fill_buffer;
    case 8:
      return flag::hit | flag::uncached;
    case 10:
      return flag::hit | flag::io;
    case 9:
    case 13:
    case 14:
      return flag::hit | (access.is_remote ? flag::remote_ram : flag::local_ram);
    default:
      return access.level_bits;
  }
}

std::optional<AccessCount> source_of_load(const profile::MemoryAccess& access, uint64_t level) {
  namespace flag = profile::memory_flag;
  using enum AccessCount;
  const bool is_modified = access.snoop & flag::snoop_modified;
  if (level & flag::remote_cache) return is_modified ? remote_modified : remote_clean;
  if (!(level & flag::hit)) return level & flag::miss ? std::optional(load_miss) : std::nullopt;
  if (level & flag::uncached) return load_uncached;
  if (level & flag::io) return load_io;
  if (is_modified) return access.is_remote || level & flag::remote_ram ? remote_modified : local_modified;
  if (level & flag::fill_buffer) return fill_buffer;
  if (level & flag::l1) return l1;
  if (level & flag::l2) return l2;
  if (level & flag::remote_ram) return remote_ram;
  if (level & flag::local_ram) return access.is_remote ? remote_ram : local_ram;
  if (level & flag::l3) return access.is_remote ? remote_clean : last_level;
  return std::nullopt;
}

std::optional<AccessCount> outcome_of_store(uint64_t level) {
  using enum AccessCount;
  if (level & profile::memory_flag::uncached) return store_uncached;
  if (level & profile::memory_flag::l1) return level & profile::memory_flag::hit ? store_l1_hit : store_l1_miss;
  return level <= 1 ? std::optional(store_unknown_level) : std::nullopt;
}

}  // namespace

void AccessCounts::add(uint64_t data_src, uint64_t address, uint64_t weight, uint64_t samples) {
  using enum AccessCount;
  const auto count = [&](std::optional<AccessCount> which) {
    if (which) counts_[static_cast<size_t>(*which)] += samples;
  };
  const profile::MemoryAccess access = profile::MemoryAccess::from(data_src);
  const uint64_t level = level_flags_of(access);
  count(records);
  if (access.lock & profile::memory_flag::locked) count(locked);
  if (access.operation & profile::memory_flag::load) {
    count(loads);
    counts_[static_cast<size_t>(load_cycles)] += weight;
    if (address == 0) return count(load_without_address);
    const auto source = source_of_load(access, level);
    count(source);
    if (access.extra_snoop & profile::memory_flag::snoop_peer) count(source == remote_clean ? remote_peer : local_peer);
    if (access.blocked & profile::memory_flag::blocked_by_data) count(blocked_by_data);
    if (access.blocked & profile::memory_flag::blocked_by_address) count(blocked_by_address);
  } else if (access.operation & profile::memory_flag::store) {
    count(stores);
    count(address == 0 ? store_without_address : outcome_of_store(level));
  } else {
    count(undecoded);
  }
}

AccessCounts& AccessCounts::operator+=(const AccessCounts& other) {
  for (size_t i = 0; i < counts_.size(); ++i) counts_[i] += other.counts_[i];
  return *this;
}

}  // namespace sonde::features
