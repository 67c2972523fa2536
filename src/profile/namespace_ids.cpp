#include "profile/namespace_ids.h"

#include <algorithm>

namespace sonde::profile {

void NamespaceIds::remember(int32_t machine_id, int32_t own, uint64_t time) {
  std::vector<Holder>& holders = holders_[machine_id];
  if (holders.empty() || (own >= 0 && own != holders.back().own)) holders.push_back({std::max(own, 0)});
  holders.back().last_seen = time;
}

std::optional<int32_t> NamespaceIds::own_id(int32_t machine_id, uint64_t time) const {
  if (!differ_ || machine_id == 0) return machine_id;
  const auto found = holders_.find(machine_id);
  if (found == holders_.end()) return std::nullopt;
  const std::vector<Holder>& holders = found->second;
  const int32_t own = std::ranges::lower_bound(holders.begin(), holders.end() - 1, time, {}, &Holder::last_seen)->own;
  return own > 0 ? std::optional(own) : std::nullopt;
}

}  // namespace sonde::profile
