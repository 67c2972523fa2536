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

TEST_F(RecordWaits, ManyShortWaitsAreSampledWithTheirTimeAndLongOnesAreKept) {
  if (!testing::may_use_tracepoints() || !testing::may_use_bpf()) GTEST_SKIP() << "needs tracepoints and BPF";
  must(R"(cc -O2 "$PROGRAMS/quick_waits.c" -o quick -pthread)");
  const auto count_of = [&](std::string_view script) { return parse_real(trim(must(script))).value_or(-1); };
  const auto waits_in = [&](std::string_view function) {
    return count_of(
        fmt::format("sonde script -c asker -F event,ip,sym | tr -s '\\n\\t ' ' ' | sed 's/[a-z-]*:/\\n&/g' | grep -c "
                    "'offcpu.* {} [0-9a-f]* main '",
                    function));
  };
  // The switches say how long the thread was off the CPU. The buffers hold them all, should the recorder be starved.
  must("sonde record --off-cpu --switch-events -m 64M -o perf.data ./quick 60000");
  const double off_cpu =
      count_of(R"(sonde script --ns --show-switch-events -F comm,time | awk '$1 == "asker" && /SWITCH OUT/ { out = $2 }
    $1 == "asker" && /SWITCH IN/ && out { sum += $2 - out } END { printf "%.0f", sum * 1e9 }')");
  EXPECT_NEAR(
      count_of("sonde script -c asker -G -F event,period | awk '/offcpu/ { sum += $1 } END { printf \"%.0f\", sum }'") /
          off_cpu,
      1, 0.05);
  // Of the six, sampling alone would hardly meet one. A machine that is as busy as in these tests costs up to two.
  EXPECT_GE(waits_in("doze"), 2);
  EXPECT_THAT(waits_in("ask"), ::testing::AllOf(::testing::Gt(1000), ::testing::Lt(30'000)));
  EXPECT_THAT(report("-c asker -s waker"), ContainsRegex("[0-9]+:quick [^\n]* <- answer"));

  // Few enough that the buffers hold them all, however slow the recorder is.
  must("sonde record --off-cpu --off-cpu-thresh 0 -m 64M -o perf.data ./quick 4000");
  EXPECT_GT(waits_in("ask"), 3000);
}

TEST_F(RecordWaits, ALockIsNamedByItsVariable) {
  if (!testing::may_use_tracepoints()) GTEST_SKIP() << "switches cannot be sampled here";
  must(R"(c++ -O2 "$PROGRAMS/timed_calls.cpp" -o calls -pthread; sonde record --off-cpu -o perf.data ./calls lookup)");
  EXPECT_THAT(report("-s lock,sym"), ::testing::AllOf(ContainsRegex("table_lock +... [a-zA-Z_]*lock"),
                                                      ContainsRegex(".none. +... clock_nanosleep")));
}

TEST_F(RecordWaits, DiffAddsUpWallTimeAndChildren) {
  if (!testing::may_use_tracepoints()) GTEST_SKIP() << "switches cannot be sampled here";
  must(R"(c++ -O2 "$PROGRAMS/timed_calls.cpp" -o calls -pthread
    sonde record --off-cpu -o old ./calls lookup; sonde record --off-cpu -o new ./calls shapes)");
  const std::string own = must("sonde diff --wall old new");
  EXPECT_THAT(own, ::testing::AllOf(HasSubstr("# Event 'wall-time'"), Not(HasSubstr("cpu-clock")),
                                    HasSubstr("clock_nanosleep"), HasSubstr("spin")));
  EXPECT_THAT(own, Not(ContainsRegex("-[0-9]{3}\\.[0-9]+ms[^\n]*blocked_path")));
  EXPECT_THAT(must("sonde diff --wall --children old new"),
              ContainsRegex(" 0.00ms +-[0-9]{3}\\.[0-9]+ms[^\n]*blocked_path"));
}

TEST_F(RecordWaits, TopShowsAWaitThatGoesOn) {
  if (!testing::may_use_tracepoints()) GTEST_SKIP() << "switches cannot be sampled here";
  EXPECT_THAT(
      run("sleep 60 & trap 'kill $!' EXIT; timeout 30 sonde top --off-cpu -d 0.3 -p $! | grep -m 1 -B 8 nanosleep").out,
      ::testing::AllOf(HasSubstr("wall-time"), HasSubstr("nanosleep")));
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
