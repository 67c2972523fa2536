// Sorting on all of a pool's workers.
#pragma once
#include <algorithm>
#include <span>

#include "base/worker_pool.h"

namespace sonde::profile {

// Not from one of the pool's tasks. Items that compare equal can come in any order.
template <typename T, typename Less>
void parallel_sort(WorkerPool& pool, std::span<T> items, Less less) {
  constexpr size_t least_piece = 8192;
  const size_t pieces = std::clamp<size_t>(items.size() / least_piece, 1, pool.size());
  const auto start_of = [&](size_t piece) { return items.begin() + items.size() * std::min(piece, pieces) / pieces; };
  pool.for_each(pieces, [&](size_t piece, size_t) { std::sort(start_of(piece), start_of(piece + 1), less); });
  for (size_t width = 1; width < pieces; width *= 2) {
    pool.for_each((pieces + 2 * width - 1) / (2 * width), [&](size_t pair, size_t) {
      const size_t first = pair * 2 * width;
      std::inplace_merge(start_of(first), start_of(first + width), start_of(first + 2 * width), less);
    });
  }
}

}  // namespace sonde::profile
