#include "profile/latency_histogram.h"

#include <random>

#include <gmock/gmock.h>

namespace sonde::profile {
namespace {

TEST(LatencyHistogram, APercentileIsWithinTwoPercentOfTheTrueOne) {
  std::mt19937_64 random(3);
  for (int trial = 0; trial < 2000; ++trial) {
    const uint64_t time = random() >> (21 + random() % 43);
    LatencyHistogram times;
    times.add(time);
    ASSERT_NEAR(times.percentile(50), time, static_cast<double>(time) / 50) << time;
  }
}

TEST(LatencyHistogram, OneSlowCallInAHundredShowsInThe99th) {
  LatencyHistogram times;
  for (int call = 0; call < 300; ++call) times.add(call % 100 == 0 ? 60 : 5);
  EXPECT_THAT((std::array{times.percentile(50), times.percentile(98), times.percentile(99), times.percentile(100)}),
              ::testing::ElementsAre(5, 5, 60, 60));
}

}  // namespace
}  // namespace sonde::profile
