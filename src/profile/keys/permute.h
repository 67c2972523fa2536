// Large items are sorted through small keys, and then moved just once.
#pragma once
#include <cstdint>
#include <utility>
#include <vector>

#include "base/prefetch.h"

namespace sonde::profile {

// In place. Afterwards the item at `i` is the one that was at `order[i]`.
template <typename Items>
void permute(Items& items, std::vector<uint32_t> order) {
  for (uint32_t start = 0; start < order.size(); ++start) {
    if (order[start] == start) continue;
    auto first = std::move(items[start]);
    uint32_t at = start, ahead = start;
    for (int step = 0; step < 8; ++step) ahead = order[ahead];
    for (; order[at] != start; at = std::exchange(order[at], at)) {
      prefetch_whole(&items[ahead = order[ahead]]);
      items[at] = std::move(items[order[at]]);
    }
    order[at] = at;
    items[at] = std::move(first);
  }
}

}  // namespace sonde::profile
