#include "features/doctor/self_test.h"

#include <unistd.h>

#include <csignal>

#include "support/machines.h"
#include "support/recording_fixture.h"

namespace sonde::features {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

class SelfTest : public testing::RecordingFixture {};

TEST(SelfTestChoice, GoesByNumberOrPartOfAName) {
  const std::string all = testing::run_in_process({"test", "list"}).out;
  EXPECT_TRUE(all.starts_with("  1: Count"));
  EXPECT_EQ(count_lines_with(testing::run_in_process({"test", "list", "VFS_getname", "1, 3"}).out, ": "), 5U);
  for (const char* word : {"0", "99", "no such check"}) EXPECT_EQ(testing::run_in_process({"test", word}).status, 129);
  EXPECT_THAT(testing::run_in_process({"test", "-w", "noplop"}).err, HasSubstr("'noploop'"));
  for (const char* word : {"nan", "soon", "1e99"})
    EXPECT_EQ(testing::run_in_process({"test", "-w", "noploop", word}).status, 129);
}

TEST(SelfTestRunner, GoesOnAfterAFailureOrACrashAndSaysWhy) {
  const std::vector<NumberedCheck> checks = {
      {1, {"wrong", {}, [](Trial& trial) { return trial.run({"report"}).map([](const auto&) { return Verdict{}; }); }}},
      {2, {"killed", {}, [](Trial&) -> Result<Verdict> { return ::raise(SIGKILL), Verdict{}; }}},
      {3, {"needy", {Topic::counters}, nullptr}},
      {4, {"unwanted", {}, nullptr}},
      {5, {"right", {}, [](Trial&) -> Result<Verdict> { return Verdict{}; }}}};
  testing::FakeKernel kernel(testing::machines::virtual_machine());
  Output out;
  Notes notes(out);
  const auto refuse = [](const Words&) { return Ran{.status = 1, .err = "no luck"}; };
  const auto outcome = run_checks(checks, {.verbose = true, .left_out = {4}}, kernel, refuse, out, notes);
  ASSERT_TRUE(outcome);
  EXPECT_EQ(outcome->failures, 2U);
  EXPECT_THAT(out.text(),
              ContainsRegex("1: wrong +: FAILED!\n +report ended with status 1: no luck\n +\\$ sonde report\n"));
  EXPECT_THAT(out.text(), ContainsRegex("2: killed +: FAILED!\n +it crashed: Killed\n"));
  EXPECT_THAT(out.text(), ContainsRegex("3: needy +: Skip \\(.*no hardware counters"));
  EXPECT_THAT(out.text(), ContainsRegex("4: unwanted +: Skip \\(left out with -s\\)\n +5: right +: Ok\n"));
}

// Probes and BPF programs show in every recording on the machine, so the guest's case runs those checks.
TEST_F(SelfTest, PassesHere) {
  const std::string out = succeed("mkdir tmp; TMPDIR=$PWD/tmp sonde test -s probe,vfs_getname,BPF,trace; rmdir tmp");
  EXPECT_THAT(out, ContainsRegex("Unwind stacks while recording +: Ok\n"));
}

TEST_F(SelfTest, RunsInOneProcessAndRepeats) {
  const std::string out = succeed("sonde test -F -v -r 2 -S 'CPU time'");
  EXPECT_EQ(count_lines_with(out, ": Ok"), 2U);
  EXPECT_EQ(count_lines_with(out, "$ sonde stat"), 2U);
}

TEST_F(SelfTest, CleansUpWhenInterrupted) {
  for (const char* way : {"", "-F"}) {
    const std::string out = succeed(fmt::format(R"(
      mkdir tmp
      TMPDIR=$PWD/tmp sonde test {} -r 20 'known split' & test=$!
      until compgen -G 'tmp/*/perf.data' >/dev/null; do sleep 0.01; done
      kill -TERM $test; wait $test || echo "status $?"
      rmdir tmp)",
                                                way));
    EXPECT_THAT(out, ::testing::EndsWith("interrupted\nstatus 143\n"));
  }
}

TEST_F(SelfTest, WorkloadsSpendTheirTimeUnderPerfsNames) {
  for (const auto& [workload, frames] : {std::pair{"noploop 0.1", "noploop"},
                                         {"thloop 0.1", "test_loop"},
                                         {"leafloop 0.1", "leaf;parent;leafloop"},
                                         {"brstack 5e6", "brstack_bench"},
                                         {"sqrtloop 0.1", "sqrtloop"}}) {
    succeed(fmt::format("record -N -g sonde test -w {}", workload));
    EXPECT_GT(share(frames, "sonde script --no-inline"), 20) << workload;
  }
  EXPECT_THAT(succeed("sonde test -w datasym 0.01; sonde test -w nap 0.01; sonde test --list-workloads"),
              HasSubstr("\ndatasym\n"));
}

}  // namespace
}  // namespace sonde::features
