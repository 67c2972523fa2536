// No slip, signal or second recorder costs a recording, a result or a workload's clean-up.
#include "perfdata/writing/output_file.h"
#include "support/recording_fixture.h"

namespace sonde::testing {
namespace {

using ::testing::HasSubstr;
using NothingLost = RecordingFixture;

TEST_F(NothingLost, ToAnOutputThatIsTheInput) {
  succeed("build -o job; record -g ./job 60; cp perf.data kept; ln perf.data hard; ln -s perf.data soft; gzip -k kept");
  for (const std::string_view line :
       {"lock contention --output perf.data", "export --format folded -i - -o perf.data <hard",
        "export --format jsonl -o hard", "flame --format svg -o soft", "data convert -f --to-json ./perf.data",
        "trace -i perf.data -o soft", "archive -i perf.data -o hard", "script >>perf.data",
        "export --format folded -i kept -o perf.data", "stat -o perf.data true", "stat --append -o soft true",
        "flame --save x.html -o ./x.html -- true", "export --format folded -i - -o kept.gz <kept.gz"}) {
    EXPECT_NE(attempt(fmt::format("sonde {}", line)).status, 0) << line;
    EXPECT_EQ(run("cmp kept perf.data && cmp kept hard && cmp kept soft && gzip -t kept.gz").status, 0) << line;
  }
  EXPECT_THAT(attempt("cat kept | sonde export --format folded -o perf.data").err, HasSubstr("it is a recording"));
  EXPECT_THAT(attempt("cp kept perf.data.old; sonde inject -b -i perf.data.old -o perf.data").err,
              HasSubstr("it is also the input"));
}

TEST_F(NothingLost, ToACommandThatIsInterruptedOrFails) {
  succeed(R"sh(build -o job; sonde record -e cpu-clock:u -o - ./job 60 >piped; mkdir out; mkfifo in
    for signal in TERM KILL; do
      for line in 'export --format folded -o' 'flame --format svg -o' 'data convert -f --to-json' 'inject -o'; do
        for name in old new; do
          echo before >out/old
          sonde $line out/$name -i - <in & pid=$!
          exec 3>in; cat piped >&3
          until [[ $(ls -l /proc/$pid/fd) == *$PWD/out/* ]]; do sleep 0.01; done
          kill -$signal $pid; wait $pid || true; exec 3>&-
          test "$(ls -A out; cat out/old)" = $'old\nbefore' || { echo "$signal $line $name" >&2; exit 1; }
        done
      done
    done)sh");
  for (const std::string_view line : {"old -e no-such-event true", "old no-such-program", "new no-such-program"})
    EXPECT_NE(run(fmt::format("sonde stat -o out/{}", line)).status, 0);
  EXPECT_EQ(must("ls -A out; cat out/old"), "old\nbefore\n");
}

TEST_F(NothingLost, OfTheLinkModeOrDescriptorThatAResultGoesThrough) {
  succeed(R"(build -o job; record ./job 60; echo before >real; chmod 640 real; ln -s real link; echo first >log
    sonde export --format folded -o link
    sonde export --format folded -o /dev/stdout >>log)");
  EXPECT_EQ(must("stat -c '%F %a' link real; head -n 1 log; grep -c 'job;work' real log"),
            "symbolic link 777\nregular file 640\nfirst\nreal:1\nlog:1\n");
}

TEST_F(NothingLost, ToASecondRecorder) {
  const Outcome second = attempt(R"(record sh -c 'touch ready; until [ -e go ]; do sleep 0.01; done' 2>first.err &
    await ready; await perf.data; record touch ran; status=$?; touch go; wait; exit $status)");

  EXPECT_EQ(second.status, 1);
  EXPECT_THAT(second.err, HasSubstr("another recorder is writing it"));
  EXPECT_EQ(must("ls -d perf.data* ran 2>/dev/null || true"), "perf.data\n");
}

TEST(OutputFiles, ThatAreStartedAtOnceEachGetAName) {
  const Sandbox sandbox;
  Output said;
  Notes notes(said);
  auto first = perfdata::OutputFile::create(sandbox.path("perf.data"));
  auto second = perfdata::OutputFile::create(sandbox.path("perf.data"));
  ASSERT_TRUE(first && second && first->write(as_bytes("one")) && second->write(as_bytes("two")));

  ASSERT_TRUE(first->commit(notes) && second->commit(notes));

  EXPECT_EQ(sandbox.must("grep . perf.data*"), "perf.data:one\nperf.data.1:two\n");
  EXPECT_THAT(said.text(), HasSubstr("perf.data.1' instead of"));
}

class WorkloadsCleanUp : public RecordingFixture {
 protected:
  void SetUp() override {
    RecordingFixture::SetUp();
    if (!IsSkipped()) must(R"(cc -O2 "$PROGRAMS/slow_to_stop.c" -o service)");
  }
};

TEST_F(WorkloadsCleanUp, OutlastsAStopThatArrivesTwice) {
  for (const std::string_view command : {"record -e cpu-clock:u -o perf.data", "stat -e task-clock"}) {
    const Outcome stopped = attempt(fmt::format(R"(rm -f ready saved; setsid sonde {} ./service TERM 1300 & await ready
      kill $!; sleep 0.02; kill -- -$!; wait $!)",
                                                command));
    EXPECT_EQ(stopped.status, 128 + SIGTERM) << stopped.err;
    EXPECT_EQ(run("test -e saved").status, 0) << command;
  }
}

TEST_F(WorkloadsCleanUp, UnderTimeoutGetsNoOtherSignal) {
  // SIGALRM tells timeout that the time is up.
  attempt("timeout -s INT 100 sonde stat ./service INT 1500 & await ready; kill -ALRM $!; wait $!");
  EXPECT_EQ(run("test -e saved").status, 0);
}

TEST_F(WorkloadsCleanUp, IsCutShortByALaterSignal) {
  attempt(R"(sonde stat ./service TERM 50000 & await ready; while kill $! 2>/dev/null; do sleep 0.3; done; wait $!)");
  EXPECT_EQ(must("ls ready saved 2>/dev/null || true"), "ready\n");
}

TEST_F(WorkloadsCleanUp, AfterCtrlCGetsNoOtherSignal) {
  const std::string screen = succeed(R"(tmux() { command tmux -S "$PWD/tmux" "$@"; }
    tmux new-session -d 'trap : INT; sonde record -e cpu-clock:u -o perf.data ./service INT 1500; touch ended; sleep 60'
    await ready; tmux send-keys C-c; await ended; tmux capture-pane -p; tmux kill-server)");

  EXPECT_EQ(run("test -e saved").status, 0) << screen;
  EXPECT_THAT(screen, HasSubstr("waiting for './service' to end"));
}

TEST(ConfigWithoutHome, WritesNothing) {
  const Outcome outcome = Sandbox().run("env -u HOME sonde config report.children=false");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("HOME is not set"));
}

}  // namespace
}  // namespace sonde::testing
