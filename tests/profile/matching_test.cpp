// What decides that two recordings speak of the same thing, and whether they differ by more than chance.
#include "profile/matching.h"

#include <random>

#include <gmock/gmock.h>

#include "profile/event_groups.h"
#include "profile/sampling_noise.h"

namespace sonde::profile {
namespace {

using ::testing::Pair;

TEST(Matching, SeesThroughWhatARebuildChanges) {
  EXPECT_EQ(matched_function_name("parse.constprop.0.isra.1"), "parse");
  EXPECT_EQ(matched_function_name("parse.cold"), "parse");
  EXPECT_EQ(matched_function_name("net/http.Serve"), "net/http.Serve");
}

TEST(Matching, PairsBinariesByNameOrElseByTheirFunctions) {
  const BinaryFunctions before = {{"libz.so.1.2", {{"deflate", 5}}}, {"old", {{"parse", 9}}}, {"gone", {{"a", 1}}}};
  const BinaryFunctions after = {{"libz.so.1.3", {{"inflate", 5}}}, {"new", {{"parse", 7}}}, {"came", {{"b", 1}}}};

  EXPECT_THAT(match_binaries(before, after),
              ::testing::ElementsAre(Pair("libz.so.1.2", "libz.so.1.3"), Pair("old", "new")));
}

TEST(Matching, JoinsTheCoreTypesOfOneEvent) {
  const std::vector<std::string> names = {"cpu_atom/cycles/P", "page-faults", "cpu_core/cycles/P"};

  const std::vector<WholeEvent> whole = join_core_kinds(names);

  EXPECT_EQ(whole[2].first, 0);
  EXPECT_EQ(whole[2].name, "cycles:P");
  EXPECT_EQ(whole[1].first, 1);
}

TEST(SamplingNoise, SeldomTakesChanceForAChangeAndSeesARealOne) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must be repeatable.
  const auto measure = [&](double mean) {
    const uint64_t samples = std::poisson_distribution<uint64_t>(mean)(random);
    return Measured{samples, 1000 * samples, 1000};
  };
  int false_alarms = 0, missed = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    false_alarms += !is_within_noise(measure(400), measure(400));
    missed += is_within_noise(measure(400), measure(700));
  }
  EXPECT_LE(false_alarms, 15);
  EXPECT_EQ(missed, 0);
}

}  // namespace
}  // namespace sonde::profile
