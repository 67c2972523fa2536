#include "store/cache_pruning.h"

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::store {
namespace {

struct LimitUnit {
  std::string_view name;
  double worth;
  bool is_age = false;
};

constexpr double kibibyte = 1024;
constexpr double seconds_per_day = 86400;
constexpr LimitUnit limit_units[] = {
    {"b", 1},
    {"k", kibibyte},
    {"m", 1024 * kibibyte},
    {"g", 1024 * 1024 * kibibyte},
    {"h", seconds_per_day / 24, true},
    {"d", seconds_per_day, true},
    {"w", 7 * seconds_per_day, true},
};

const LimitUnit* limit_unit_named(const std::string& name) {
  const auto* found = std::ranges::find_if(limit_units, [&](const LimitUnit& unit) {
    const std::string letter(unit.name);
    return name == letter || (!unit.is_age && (name == letter + "b" || name == letter + "ib"));
  });
  return found == std::end(limit_units) ? nullptr : found;
}

}  // namespace

Result<CacheLimits> parse_cache_limits(std::string_view text) {
  const auto refuse = [](std::string_view item) {
    return fail("cannot prune", fmt::format("'{}' is neither a size nor an age", item),
                "give a size in K, M or G, an age in h, d or w, or both: 2G,30d");
  };
  CacheLimits limits;
  for (const std::string_view item : split_list(text)) {
    const size_t digits = std::min(item.size(), item.find_first_not_of("0123456789."));
    const auto number = parse_real(item.substr(0, digits));
    const LimitUnit* unit = limit_unit_named(lower_case(trim(item.substr(digits))));
    if (!number || !unit) return refuse(item);
    const auto amount = static_cast<uint64_t>(std::min(*number * unit->worth, 1e18));
    if (unit->is_age) {
      limits.age = std::chrono::seconds(amount);
    } else {
      limits.bytes = amount;
    }
  }
  if (!limits.bytes && !limits.age) return refuse(text);
  return limits;
}

std::vector<CacheEntry> entries_to_prune(std::vector<CacheEntry> entries, const CacheLimits& limits,
                                         std::chrono::system_clock::time_point now) {
  std::ranges::stable_sort(entries, std::greater(), &CacheEntry::last_used);
  uint64_t total = 0;
  const auto first_to_go = std::ranges::find_if(entries, [&](const CacheEntry& entry) {
    total += entry.bytes;
    const auto age = std::chrono::duration_cast<std::chrono::seconds>(now - entry.last_used);
    return (limits.bytes && total > *limits.bytes) || (limits.age && age >= *limits.age);
  });
  entries.erase(entries.begin(), first_to_go);
  return entries;
}

}  // namespace sonde::store
