#include "base/worker_pool.h"

#include <numeric>

#include <gmock/gmock.h>

namespace sonde {
namespace {

TEST(WorkerPool, FinishesInOrderOnTheWorkerThatDidTheTask) {
  WorkerPool pool(4);
  for (const size_t count : {0, 1, 3, 500}) {
    std::vector<size_t> held(pool.size()), finished, expected(count);
    std::iota(expected.begin(), expected.end(), 0);
    pool.for_each_in_order(
        count, [&](size_t index, size_t worker) { held[worker] = index; },
        [&](size_t, size_t worker) { finished.push_back(held[worker]); });
    EXPECT_EQ(finished, expected);
  }
}

}  // namespace
}  // namespace sonde
