// A recorder that is always on, and the ways in which one is brought to an end.
#include <csignal>

#include "support/recording_fixture.h"

namespace sonde::testing {
namespace {

using ::testing::HasSubstr;

class RecordSeries : public RecordingFixture {
 protected:
  std::vector<std::string> finished_files() const {
    const std::string names = must("ls | grep -Ex 'perf.data.[0-9]{16}'");
    const std::vector<std::string_view> lines = split_list(names, '\n');
    return {lines.begin(), lines.end()};
  }
  // Shell functions: `say` sends a control command and awaits the answer; `gone` waits for a process to end.
  static constexpr std::string_view tools = R"sh(
    mkfifo ctl ack; exec 8<>ctl 9<>ack
    say() { echo "$*" >&8; read -r _ <&9; }; export -f say
    gone() { while grep -qs '^State:.[RSDT]' /proc/$1/status; do sleep 0.01; done; }
  )sh";
  Outcome with_tools(std::string_view script) const { return attempt(fmt::format("{}{}", tools, script)); }
};

TEST_F(RecordSeries, EveryFileStandsAloneAfterItsProgramIsGone) {
  for (const char* when : {"100ms", "4K -z"}) {
    succeed(fmt::format(R"(rm -rf perf.data* .debug; build -fomit-frame-pointer -o job
                           record -g --cmdline --switch-output={} sh -c './job 700 0 marked; rm job')",
                        when));
    uint64_t samples = 0, judged = 0;
    for (const std::string& file : finished_files()) {
      EXPECT_EQ(stored(file).warnings, "");
      samples += stored(file).samples();
      if (stored(file).samples() < 40) continue;
      ++judged;
      EXPECT_GE(share("work;caller;main", "perf script -i " + file), 80) << file;
      EXPECT_THAT(must("sonde report --stdio -g none -s comm,cmdline -i " + file), HasSubstr("./job 700 0 marked"));
    }
    EXPECT_GE(finished_files().size(), 1U + (when[0] == '1'));
    EXPECT_GE(samples, 600U);
    EXPECT_TRUE(judged > 0 || finished_files().size() > 15);
    EXPECT_NE(run("ls perf.data").status, 0);
  }
}

TEST_F(RecordSeries, SwitchesOnASignalAndKeepsTheLatestFiles) {
  write("switch", R"sh(for i in 1 2 3; do
      before=$(ls perf.data.* 2>/dev/null); kill -USR2 $PPID
      while [ "$(ls perf.data.* 2>/dev/null | tail -1)" = "$(echo "$before" | tail -1)" ]; do sleep 0.01; done
    done)sh");
  const Outcome outcome = attempt("record --switch-output --switch-max-files=2 bash switch 2>&1 | grep -c wrote");
  EXPECT_EQ(outcome.out, "4\n");
  EXPECT_EQ(finished_files().size(), 2U);

  succeed("rm perf.data*; record --timestamp-filename sh -c 'kill -USR2 $PPID'");
  EXPECT_EQ(finished_files().size(), 1U);
}

TEST_F(RecordSeries, ControlChoosesThePhaseAndSnapshotsHoldOnlyTheLatest) {
  const Outcome outcome = with_tools(R"(
    for name in before old_work new_work after; do build -DWORK=$name -o $name; done
    record -g -D -1 --control fifo:ctl,ack bash -c './before 50; say enable; ./new_work 100; say disable; ./after 50
                                                   say nonsense; echo stop >&8; sleep 100'
    read -r _ <&9
    mv perf.data phase.data
    record --overwrite -m 1 --switch-output --control fd:8,9 bash -c \
      './old_work 100; ./new_work $((400 + 120 * $(nproc))); say snapshot; ls perf.data.* >taken; ./after 50')");

  EXPECT_THAT(outcome.err, HasSubstr("ignoring the control command 'nonsense'"));
  EXPECT_GE(share("new_work", "perf script -i phase.data"), 80);
  EXPECT_EQ(run("perf script -i phase.data -F comm -G | grep -cE 'before|after'").out, "0\n");
  ASSERT_EQ(finished_files().size(), 2U) << outcome.err;
  EXPECT_EQ(must("cat taken"), finished_files()[0] + "\n");
  EXPECT_GE(share("new_work", "perf script -i " + finished_files()[0]), 90);
  EXPECT_EQ(share("old_work", "perf script -i " + finished_files()[0]), 0);
  EXPECT_GE(share("after", "perf script -i " + finished_files()[1]), 70);
}

TEST_F(RecordSeries, StopsAtTheLargestSize) {
  const Outcome outcome = attempt("build -o job; record --max-size=8K ./job 60000");

  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("has reached --max-size"));
  EXPECT_NEAR(stored().metadata.header.data.size, 8192, 1024);
  EXPECT_GE(share("work"), 80);
}

TEST_F(RecordSeries, AStormOfProgramsLeavesNoDescriptorsBehind) {
  // Each copy is another binary to the recorder, as it has no build id.
  const Outcome outcome = with_tools(R"sh(
    echo 'int main() {}' | cc -xc - -Wl,--build-id=none -o brief
    record -g --switch-output --control fd:8,9 bash -c '
      for i in $(seq 60); do cp brief brief$i; ./brief$i; done; for i in $(seq 300); do /bin/true; done
      ls /proc/$PPID/fd | wc -l; sleep 2.2; say snapshot; ls /proc/$PPID/fd | wc -l')sh");

  const std::vector<std::string_view> counts = split_list(outcome.out, '\n');
  ASSERT_EQ(counts.size(), 2U) << outcome.err;
  EXPECT_EQ(outcome.status, 0);
  EXPECT_LT(*parse_unsigned(counts[1]) + 30, *parse_unsigned(counts[0]));
  EXPECT_GE(stored(finished_files()[0]).count(perfdata::RecordType::event_type), 1U);
  EXPECT_EQ(stored(finished_files()[0]).warnings, "");
}

TEST_F(RecordSeries, AClosedOrStalledPipeEndsItAndTheWorkload) {
  succeed("build -o job");
  const Outcome closed = with_tools(R"(
    sonde record -e cpu-clock:u -o - sh -c 'echo $$ >pid; exec sleep 100' | await pid
    echo ${PIPESTATUS[0]}; gone $(cat pid))");
  EXPECT_EQ(closed.out, "1\n");
  EXPECT_THAT(closed.err, HasSubstr("the program that read it has ended"));

  const Outcome stalled = attempt(R"(mkfifo stalled; exec 7<>stalled
    sonde record -e cpu-clock:u --call-graph dwarf -o stalled sh -c 'echo $$ >pid; ./job 100; touch full; exec sleep 100' &
    await full; kill -INT $!; wait $!; echo $?; ! kill -0 $(cat pid) && dd iflag=nonblock bs=1M count=1 <&7 >pipe.data)");
  EXPECT_EQ(stalled.out, fmt::format("{}\n", 128 + SIGINT));
  EXPECT_EQ(stalled.status, 0);
  EXPECT_THAT(stalled.err, HasSubstr("has stopped reading"));
  EXPECT_GT(stored("pipe.data").samples(), 0U);
}

TEST_F(RecordSeries, ASignalAtAnyMomentLeavesWholeFilesAndNoProcess) {
  const Outcome outcome = with_tools(R"sh(
    for delay in 0 0.005 0.02 0.05 0.1 0.2; do
      sonde record -e cpu-clock:u -g --switch-output=50ms sh -c 'sleep 1000 & echo $$ $! >>pids; touch started; wait' &
      await perf.data; sleep $delay; await started; kill -TERM $!; wait $!; echo $?; rm -f started
    done | sort -u
    sonde record -e cpu-clock:u -o stubborn.data bash -c \
      'trap "touch told" TERM; echo $$ >>pids; kill -TERM $PPID; while :; do sleep 0.01; done' &
    await told; kill -TERM $!; wait $!
    for pid in $(cat pids); do gone $pid; done)sh");

  EXPECT_EQ(outcome.out, fmt::format("{}\n", 128 + SIGTERM));
  EXPECT_EQ(stored("stubborn.data").warnings, "");
  for (const std::string& file : finished_files()) EXPECT_EQ(stored(file).warnings, "") << file;
}

}  // namespace
}  // namespace sonde::testing
