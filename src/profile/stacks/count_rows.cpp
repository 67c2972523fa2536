#include "profile/stacks/count_rows.h"

#include <algorithm>
#include <numeric>

namespace sonde::profile {

CountRows::CountRows(const StackProfile& profile) : starts_(profile.nodes.size() + 1) {
  for (const StackCount& count : profile.counts) {
    if (rows_.empty() || rows_.back().node != count.node || rows_.back().thread != count.thread ||
        rows_.back().event != count.event) {
      rows_.push_back({count.node, count.thread, count.event});
      ++starts_[count.node + 1];
    }
    rows_.back().samples += count.samples;
    rows_.back().period += count.period;
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
}

uint32_t CountRows::find(uint32_t node, uint32_t thread, uint32_t event) const {
  const auto key = [](const StackCount& row) { return std::pair(row.thread, row.event); };
  const auto first = rows_.begin();
  return std::ranges::lower_bound(first + starts_[node], first + starts_[node + 1] - 1, std::pair(thread, event), {},
                                  key) -
         first;
}

}  // namespace sonde::profile
