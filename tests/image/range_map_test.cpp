#include "image/range_map.h"

#include <random>

#include <gmock/gmock.h>

namespace sonde::image {
namespace {

TEST(RangeMap, AgreesWithALinearSearch) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::vector<NumberedRange> ranges(random() % 10);
    for (auto& range : ranges) range = {LinkAddress{random() % 30}, LinkAddress{random() % 30}, uint32_t(random() % 6)};
    const RangeMap map(ranges);
    for (LinkAddress address{}; raw(address) < 32; address = address + 1) {
      std::optional<uint32_t> highest;
      for (const auto& range : ranges) {
        if (range.start <= address && address < range.end) highest = std::max(highest.value_or(0), range.number);
      }
      ASSERT_EQ(map.find(address), highest) << "round " << round << ", address " << raw(address);
    }
  }
}

}  // namespace
}  // namespace sonde::image
