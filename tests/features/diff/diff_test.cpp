// `diff` on made-up samples in real binaries.
#include <random>

#include <gmock/gmock.h>

#include "profile/matching.h"
#include "profile/sampling_noise.h"
#include "support/sandbox.h"
#include "support/tracepoint_builder.h"

namespace sonde::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST(DiffMatching, DropsOnlyWhatARebuildChanges) {
  const std::pair<std::string_view, std::string_view> names[] = {
      {"parse.isra.0.cold", "parse"},
      {"parse.constprop.12.part.3", "parse"},
      {"f.llvm.8311", "f"},
      {"ns::f(int) [clone .cold]", "ns::f(int)"},
      {"app::run::h0123456789abcdef", "app::run"},
      {"main.func1.2", "main.func1.2"},
      {"strings.part", "strings.part"},
      {"app::hash", "app::hash"},
  };
  for (const auto& [name, matched] : names) EXPECT_EQ(profile::matched_function_name(name), matched);

  const profile::BinaryFunctions before{
      {"libz.so.1.2", {}}, {"old", {{"f", 9}}}, {"gone", {{"g", 5}}}, {"kept", {{"f", 1}}}};
  const profile::BinaryFunctions after{
      {"libz.so.1.3", {}}, {"new", {{"f", 1}, {"h", 9}}}, {"other", {{"i", 5}}}, {"kept", {}}};
  EXPECT_EQ(profile::match_binaries(before, after),
            (profile::BinaryMatches{{"libz.so.1.2", "libz.so.1.3"}, {"old", "new"}}));
}

TEST(DiffNoise, SeldomTakesChanceForChangeAtAnyCountOrRate) {
  std::mt19937_64 random(1);
  for (const double mean : {1.0, 10.0, 1000.0}) {
    for (const uint64_t faster : {1, 4}) {
      std::poisson_distribution<uint64_t> slow_count(mean), fast_count(mean * static_cast<double>(faster));
      int alarms = 0;
      for (int i = 0; i < 5000; ++i) {
        const uint64_t slow = slow_count(random), fast = fast_count(random);
        alarms += !profile::is_within_noise({slow, slow * faster, static_cast<double>(faster)}, {fast, fast, 1});
      }
      EXPECT_LE(alarms, 25) << mean << " " << faster;
    }
  }
  EXPECT_GT(profile::noise_score({1000, 1000, 1}, {1200, 1200, 1}), profile::noise_limit);
  EXPECT_LT(profile::noise_score({20, 20, 1}, {0, 0, 1}), -profile::noise_limit);
}

class DiffOfBuilds : public ::testing::Test {
 protected:
  // The functions are 0x1000 apart, in this order, and each sample is a millisecond.
  void record(const std::string& file, const std::string& program, const std::vector<std::pair<std::string, int>>& work,
              uint64_t config = perfdata::software_event::cpu_clock) {
    std::string code;
    RecordingBuilder builder({timer_event(0, config ? "other" : "cpu-clock")});
    builder.events[0].attr.config = config;
    builder.exec(1, 9, program).map(2, 9, 0x400000, 0x100000, box.path(program));
    uint64_t time = 10, address = 0x401000;
    for (const auto& [function, samples] : work) {
      code += fmt::format(".balign 4096\n.type {0},%function\n{0}: .zero 16\n.size {0},16\n", function);
      for (int i = 0; i < samples; ++i) builder.sample(++time, 9, {address}, 1'000'000);
      address += 0x1000;
    }
    box.write("code.s", code);
    box.must("cc -shared -nostdlib code.s -o " + program);
    builder.write(box.path(file));
  }

  Outcome diff(std::string_view options) const { return box.run(fmt::format("sonde diff {}", options)); }

  void SetUp() override {
    record("perf.data.old", "first", {{"steady", 300}, {"slower.isra.0", 80}, {"gone", 20}});
    record("perf.data", "second", {{"fresh", 10}, {"slower", 480}, {"steady", 310}});
  }

  Sandbox box;
};

TEST_F(DiffOfBuilds, MatchesRowsAndShowsEachComparison) {
  struct Case {
    std::string_view options, shown, hidden;
  };
  const Case cases[] = {
      {"",
       "#\n20.00% +40.00% 80.00ms 480.00ms +400.00ms first [.] slower\n"
       "75.00% -36.25% 300.00ms 310.00ms +10.00ms ~ first [.] steady\n"
       "+1.25% 0.00ms 10.00ms +10.00ms first [.] fresh\n5.00% 20.00ms 0.00ms -20.00ms first [.] gone\n"},
      {"", "# Total: 400.00ms -> 800.00ms (+100.00%)\n"},
      {"-c delta", "fresh\n75.00% -36.25%"},
      {"-c ratio -F", "\n20.00% 6.000000 480000000 / 80000000 "},
      {"-c 'wdiff:2, 1'", "\n75.00% -290000000 "},
      {"-b -p", "\n20.00% 80000000 +40.00% 480000000 ", "gone"},
      {"-o 0 -q", "\n75.00% -36.25% 300.00ms 310.00ms +10.00ms ~ first [.] steady\n20.00%", "#"},
      {"-s comm -t ,", "\n100.00 ,+0.00% ,400.00ms,800.00ms,+400.00ms, ,first\n", "second,"},
      {"-d second -C first", "+400.00ms [.] slower\n"},
      {"-S steady,gone --percentage relative", "\n93.75% +6.25%", "slower"},
      {"--pid 3", "no sample passes", "steady"},
      {"--time 0,1:0,0.000000018", "400.00ms -> 8.00ms"},
      {"perf.data.old perf.data perf.data.old -o 2", "Delta Abs/1 Delta Abs/2"},
      {"-o 2", "cannot sort by file 2"},
      {"-c cycles", "record with -b"},
  };
  for (const auto& [options, shown, hidden] : cases) {
    const Outcome outcome = diff(options);
    const std::string text = squeezed_lines(outcome.out + outcome.err);
    EXPECT_THAT(text, HasSubstr(shown)) << options;
    if (!hidden.empty()) {
      EXPECT_THAT(text, Not(HasSubstr(hidden))) << options;
    }
  }
}

TEST_F(DiffOfBuilds, TakesItsDefaultsFromTheConfig) {
  box.write(".perfconfig", "[diff]\ncompute = ratio\norder = 0\n");
  EXPECT_THAT(squeezed_lines(diff("").out), HasSubstr("#\n75.00% 1.033333 "));
}

TEST_F(DiffOfBuilds, FailsOnlyOnGrowthBeyondBothTheLimitAndNoise) {
  record("noisy", "third", {{"steady", 330}, {"slower", 80}, {"gone", 20}});
  record("shifted", "fourth", {{"steady", 200}, {"slower", 200}});
  record("faults", "fifth", {{"steady", 1}}, 2);
  const std::pair<std::string_view, int> cases[] = {
      {"--fail-above 5%", 1},
      {"--fail-above 101", 0},
      {"--fail-above 5% -S steady", 0},
      {"--fail-above 5% -S stedy", 1},
      {"--fail-above 5% perf.data perf.data.old", 0},
      {"--fail-above 5% perf.data.old noisy", 0},
      {"--fail-above 5% perf.data.old shifted", 1},
      {"perf.data.old faults", 1},
      {"--fail-above much", 129},
  };
  for (const auto& [options, status] : cases) EXPECT_EQ(diff(options).status, status) << options;
  EXPECT_THAT(diff("--fail-above 5%").err, HasSubstr("slower grew from 80.00ms to 480.00ms"));
}

}  // namespace
}  // namespace sonde::testing
