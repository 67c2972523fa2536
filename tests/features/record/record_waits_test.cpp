// `record --off-cpu` and command lines, through to what reports make of them.
#include "support/recording_fixture.h"

namespace sonde::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class RecordWaits : public RecordingFixture {
 protected:
  void build_waits() const { must(R"(cc -O2 -I"$PROGRAMS" "$PROGRAMS/known_waits.c" -o waits -pthread)"); }
  std::string report(std::string_view options) const {
    return must(fmt::format("sonde report --stdio --no-children -g none {}", options));
  }
  // The program's own figures are in `elapsed`.
  void expect_wall_time_of_each_thread(std::string_view files = "perf.data") const {
    const std::string rows = must(fmt::format(R"(
      for file in {}; do sonde report -i $file --stdio -q --wall --no-children -g none -F period,pid; done >rows
      awk -F'[ :]+' 'NR == FNR {{ sum[$3] += $2; next }} {{ print sum[$1] / $2 }}' <(sed 's/^/ /' rows) elapsed)",
                                              files));
    const std::vector<std::string_view> ratios = split_list(rows, '\n');
    EXPECT_EQ(ratios.size(), 4U);
    for (const std::string_view ratio : ratios) EXPECT_NEAR(*parse_real(ratio), 1, 0.05) << must("cat rows elapsed");
  }
};

TEST_F(RecordWaits, RunningAndWaitingAddUpAndHaveTheirStacksAndWakers) {
  if (!testing::may_use_tracepoints()) GTEST_SKIP() << "switches cannot be sampled here";
  build_waits();
  must("sonde record --off-cpu -o perf.data ./waits >elapsed");

  expect_wall_time_of_each_thread();
  const std::string wakers = report("--wall -s comm,state,waker");
  EXPECT_THAT(wakers, ContainsRegex("blocked +waiting +[0-9]+:holder [^\n]* <- release <- hold <- run"));
  EXPECT_THAT(wakers, ContainsRegex("idle +waiting"));
  EXPECT_THAT(wakers, ContainsRegex("spinner +running +.running."));
  EXPECT_THAT(report("--wall --hide-idle -s comm"), ::testing::AllOf(HasSubstr("spinner"), Not(HasSubstr("idle"))));

  const Outcome perf = run("perf script -F comm,event,ip,sym | tr -s '\\n\\t ' ' '");
  EXPECT_EQ(perf.err, "");
  EXPECT_THAT(perf.out, ContainsRegex("napper offcpu-time:[^:]* nap [0-9a-f]+ run "));
  EXPECT_THAT(perf.out, ContainsRegex("blocked offcpu-time:[^:]* queue_up [0-9a-f]+ run "));
  EXPECT_EQ(stored().count(perfdata::RecordType::context_switch), 0U);
}

TEST_F(RecordWaits, AStrippedWakersFunctionsAreToldApart) {
  if (!testing::may_use_tracepoints()) GTEST_SKIP() << "switches cannot be sampled here";
  build_waits();
  must("strip waits; sonde record --off-cpu -o perf.data ./waits >elapsed");

  EXPECT_THAT(report("--wall -s waker"), ContainsRegex("holder [^\n]* <- waits\\+0x[0-9a-f]+ <- waits\\+0x[0-9a-f]+"));
}

TEST_F(RecordWaits, AWaitIsDividedAmongTheFilesOfASeries) {
  if (!testing::may_use_tracepoints()) GTEST_SKIP() << "switches cannot be sampled here";
  build_waits();
  must("sonde record --off-cpu --switch-output=100ms ./waits >elapsed");

  expect_wall_time_of_each_thread("perf.data.*");
  EXPECT_THAT(must("for file in perf.data.*; do sonde report -i $file --stdio -g none -s comm,waker; done"),
              ContainsRegex("idle +.still waiting."));
}

TEST_F(RecordWaits, FindsWhereAThreadWasAlreadyAsleep) {
  if (!testing::may_use_tracepoints()) GTEST_SKIP() << "other processes cannot be traced here";
  build_waits();
  succeed("./waits late >elapsed & await ready; sonde record --off-cpu -o perf.data -p $! sleep 0.2; touch go; wait");

  EXPECT_THAT(must("sonde script -c idle -F event,ip,sym"), HasSubstr("stand_by"));
  EXPECT_GE(std::stoull(report("-q -c idle --wall -F period")), 190'000'000U);
}

TEST_F(RecordWaits, WithoutPrivilegesGivesLengthsAndLongWaitsStacksAndSaysWhatIsMissing) {
  const std::string as_user = "setpriv --bounding-set=-all --inh-caps=-all";
  if (run(as_user + " sh -c 'grep -qx 2 /proc/sys/kernel/perf_event_paranoid'").status != 0)
    GTEST_SKIP() << "privileges cannot be dropped here, or the kernel allows more without them";
  build_waits();
  const Outcome outcome = run(as_user + " sonde record --off-cpu -o perf.data ./waits >elapsed");

  EXPECT_THAT(outcome.err, HasSubstr("short waits will have no stacks"));
  EXPECT_GE(std::stoull(report("-q -c napper --wall -F period")), 290'000'000U);
  EXPECT_THAT(must("sonde script -c idle -F event,ip,sym"), HasSubstr("stand_by"));
}

TEST_F(RecordWaits, ReportSaysWhatARecordingWithoutWaitsLacks) {
  succeed("record true");
  for (const char* options : {"--wall", "--hide-idle", "-s waker"})
    EXPECT_THAT(run(fmt::format("sonde report --stdio {}", options)).err, HasSubstr("record with --off-cpu"));
}

}  // namespace
}  // namespace sonde::testing
