// Decides what a build-id cache gives up to stay within a size or an age.
#pragma once
#include "store/build_id_cache.h"

namespace sonde::store {

struct CacheLimits {
  std::optional<uint64_t> bytes;
  std::optional<std::chrono::seconds> age;
};

// Such as "2G", "30d" or "500MB,2w".
Result<CacheLimits> parse_cache_limits(std::string_view text);

// Those unused for too long, and then the least recently used until the rest fit.
std::vector<CacheEntry> entries_to_prune(std::vector<CacheEntry> entries, const CacheLimits& limits,
                                         std::chrono::system_clock::time_point now);

}  // namespace sonde::store
