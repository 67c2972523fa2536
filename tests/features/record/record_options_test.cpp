// The options of `record` that change its events, its buffers, or what it says of running processes.
#include "support/recording_fixture.h"

namespace sonde::testing {
namespace {

using perfdata::RecordType;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

using RecordChoices = RecordingFixture;

TEST_F(RecordChoices, ReachTheEvent) {
  const auto attr = [&](std::string_view options) {
    return succeed(fmt::format("record --dry-run -v {} true", options));
  };
  EXPECT_THAT(attr("-g --user-callchains"), AllOf(HasSubstr("exclude_callchain_kernel: 1"), HasSubstr("STACK_USER")));
  EXPECT_THAT(attr("-g --kernel-callchains"),
              AllOf(HasSubstr("exclude_callchain_user: 1"), Not(HasSubstr("STACK_USER"))));
  EXPECT_THAT(attr("--no-buffering"), HasSubstr("wakeup_watermark }: 1"));
  EXPECT_THAT(attr("--running-time"), HasSubstr("TOTAL_TIME_ENABLED|TOTAL_TIME_RUNNING"));
  EXPECT_THAT(attr("--data-mmap"), HasSubstr("mmap_data: 1"));
  EXPECT_THAT(attr("-d --no-data-mmap"), Not(HasSubstr("mmap_data")));
  EXPECT_EQ(attempt("record --kernel-callchains --user-callchains true").status, 129);
}

TEST_F(RecordChoices, ReadAGroupWhoseMetricsScriptPrints) {
  succeed(
      "record -e '{cpu-clock,page-faults,task-clock}:S' -- sh -c 'i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done'");
  EXPECT_THAT(succeed("sonde script -F +metric"), ::testing::ContainsRegex("metric: +[0-9.]+ faults/sec"));
}

TEST_F(RecordChoices, KeepUserStacksWholeWithoutTheKernels) {
  write("job.c", R"(volatile long sum;
    __attribute__((noinline)) void work(void) { for (long i = 0; i < 300000000; i++) sum = i; }
    int main(void) { work(); return sum == 0; })");
  succeed("cc -O2 job.c -o job && record -g --user-callchains ./job");
  EXPECT_GT(share("work;main"), 80);
}

TEST_F(RecordChoices, TakeNoSamplesButFollowTheProcess) {
  succeed("sonde record -n -o perf.data sh -c 'for i in $(seq 20000); do :; done'");
  EXPECT_EQ(stored().samples(), 0U);
  EXPECT_GT(stored().count(RecordType::mmap2), 0U);
}

TEST_F(RecordChoices, DescribeOnlyWhatIsWantedOfARunningProcess) {
  succeed(R"(mkfifo idle; (: >ready; read -r _ <idle) & await ready
    for kinds in no task mmap; do record --synth $kinds -o $kinds.data -p $! -- true; done; echo >idle)");
  EXPECT_EQ(stored("no.data").count(RecordType::comm), 0U);
  EXPECT_EQ(stored("task.data").count(RecordType::comm), 1U);
  EXPECT_EQ(stored("task.data").count(RecordType::mmap2), 0U);
  EXPECT_GT(stored("mmap.data").count(RecordType::mmap2), 0U);
}

TEST_F(RecordChoices, GiveARealTimePriorityToTheDrainersAlone) {
  // The 40th and 41st fields of a thread's stat are its priority and policy.
  const Outcome outcome =
      attempt(R"sh(record -r 7 sh -c 'cut -d" " -f2,40,41 /proc/$PPID/task/*/stat /proc/$$/stat')sh");
  if (run("chrt -f 7 true").status != 0) {
    EXPECT_THAT(outcome.err, HasSubstr("CAP_SYS_NICE"));
    return;
  }
  EXPECT_THAT(outcome.out, AllOf(HasSubstr(" 7 1\n"), ::testing::StartsWith("(sonde) 0 0\n"), HasSubstr("(sh) 0 0\n")));
}

TEST_F(RecordChoices, StartANewFileWhenAnEventOccurs) {
  if (!may_use_tracepoints()) GTEST_SKIP() << "this needs tracefs";
  succeed(R"(record --switch-output-event syscalls:sys_enter_fchmodat sh -c '
    chmod +r shell; until ls perf.data.2* >/dev/null 2>&1; do sleep 0.05; done')");
  EXPECT_EQ(must("ls perf.data.2* | wc -l"), "2\n");
  EXPECT_THAT(must("sonde script -i $(ls perf.data.2* | head -1) -F event"), HasSubstr("sys_enter_fchmodat"));
  EXPECT_THAT(attempt("record --switch-output-event mem:0x1000 true").err, HasSubstr("neither a tracepoint"));
}

}  // namespace
}  // namespace sonde::testing
