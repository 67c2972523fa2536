#include "image/range_history.h"

#include <deque>
#include <random>

#include <gmock/gmock.h>

namespace sonde::image {
namespace {

// Long enough, and searched often enough, for three sizes of index to be made.
TEST(RangeHistory, FindsWhatAWalkBackWouldOnEveryBranch) {
  std::mt19937_64 random(1);
  std::deque<HistoricRange> history;
  std::vector<std::tuple<uint64_t, uint64_t, int>> plain;  // Start, end and the one before.
  for (int number = 0; number < 12'000; ++number) {
    const uint64_t start = random() % 100'000, end = start + random() % 20;
    const int previous = number > 9 && random() % 50 == 0 ? number - 9 : number - 1;
    history.emplace_back(RuntimeAddress{start}, RuntimeAddress{end}, previous < 0 ? nullptr : &history[previous]);
    plain.emplace_back(start, end, previous);
  }
  for (int search = 0; search < 6'000; ++search) {
    const int last = search % 3 == 0 ? random() % plain.size() : plain.size() - 1 - random() % 500;
    const uint64_t address = random() % 100'000;
    int expected = last;
    while (expected >= 0 && (address < get<0>(plain[expected]) || address >= get<1>(plain[expected]))) {
      expected = get<2>(plain[expected]);
    }
    ASSERT_EQ(history[last].find(RuntimeAddress{address}), expected < 0 ? nullptr : &history[expected]);
  }
}

}  // namespace
}  // namespace sonde::image
