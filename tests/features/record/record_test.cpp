#include <filesystem>

#include "support/recording_fixture.h"

namespace sonde::testing {
namespace {

using perfdata::RecordType;
using ::testing::HasSubstr;
using ::testing::Not;

class RecordRun : public RecordingFixture {};
class RecordForm : public RecordingFixture, public ::testing::WithParamInterface<const char*> {};

TEST_P(RecordForm, PerfReadsTheFileAndThePipe) {
  succeed(fmt::format("build -o job; record {0} ./job 150; record {0} -o - ./job 150 >pipe.data", GetParam()));

  EXPECT_GE(share("work"), 90);
  EXPECT_GE(share("work", "cat pipe.data | perf script -i -"), 90);
  EXPECT_EQ(stored().warnings, "");
  EXPECT_EQ(stored("pipe.data").metadata.events[0].name, "cpu-clock:u");
  EXPECT_EQ(std::stoull(must("perf script -i perf.data -G -F tid | wc -l")), stored().samples());
}

INSTANTIATE_TEST_SUITE_P(Options, RecordForm,
                         ::testing::Values("", "-z", "-g -z9", "--call-graph dwarf -z", "--threads -m 8 -s -d",
                                           "--per-thread --no-buildid-mmap -k mono --latency"));

TEST_F(RecordRun, TheConfigurationSaysWhatAPlainDashGMeans) {
  write(".perfconfig", "[call-graph]\nrecord-mode = dwarf\ndump-size = 1024\n[record]\nbuild-id = no-cache\n");
  succeed("build -o job; record -g ./job 20; test ! -e .debug");
  EXPECT_EQ(stored().attr().sample_stack_user, 1024U);
  succeed("record true");
  EXPECT_EQ(stored().attr().sample_stack_user, 0U);
}

TEST_F(RecordRun, GivesWholeStacksWithoutFramePointersInASmallFile) {
  succeed("build -fomit-frame-pointer -o job; record -g ./job 200");

  EXPECT_GE(share("work;caller;main"), 90);
  EXPECT_FALSE(stored().attr().samples(perfdata::sample_field::stack_user | perfdata::sample_field::regs_user));
  EXPECT_LT(stored().metadata.header.data.size / stored().samples(), 200U);
}

TEST_F(RecordRun, CallGraphOverridesGAndStoresOnlyTheFilledPartOfEachStack) {
  succeed("build -o job; env -i $(which sonde) record -e cpu-clock:u -F 997 --call-graph dwarf,64000 -g -N ./job 150");

  EXPECT_EQ(stored().attr().sample_stack_user, 64000U);
  EXPECT_LT(stored().metadata.header.data.size / stored().samples(), 32000U);
  EXPECT_GE(share("work;caller;main", "perf script --no-inline"), 90);
}

TEST_F(RecordRun, AttachesToARunningProcessAndStopsWhenItEnds) {
  succeed("build -o job; ./job 1000 & await ready; record -p $!");
  EXPECT_GE(share("work"), 90);
  EXPECT_THAT(must("perf script -F comm | sort -u"), HasSubstr("job"));
}

TEST_F(RecordRun, KeepsTheBuildThatRanWhenItsFileIsReplaced) {
  succeed(R"(build -DWORK=old_work -o job; build -DWORK=new_work -o upgrade
             ./job 1000 & await ready; mv upgrade job; record -t $!)");
  EXPECT_GE(share("old_work"), 90);
}

TEST_F(RecordRun, KeepsTheProgramOfAContainerThatIsGone) {
  if (!may_make_containers()) GTEST_SKIP() << "namespaces cannot be made here";
  succeed(R"(mkdir app; build -DWORK=outside -o app/job; build -DWORK=inside -o image
             record -g unshare -Urm sh -c 'mount -t tmpfs none app && mv image app/job && exec app/job 400')");
  EXPECT_GE(share("inside;caller;main"), 85);
}

TEST_F(RecordRun, KeepsTheJitFilesOfAContainerThatIsGone) {
  if (!may_make_containers()) GTEST_SKIP() << "namespaces cannot be made here";
  succeed(R"(cc -O2 -I"$PROGRAMS" "$PROGRAMS/dumping_runtime.c" -o runtime)");
  for (const char* dump_folder : {"", "/tmp"}) {
    succeed(fmt::format("record unshare -Urmpf sh -c 'mount -t tmpfs none /tmp && exec ./runtime {}'", dump_folder));
    EXPECT_GE(share("generated_loop", "sonde script"), 80) << dump_folder;
  }
}

TEST_F(RecordRun, ListsAndCachesSampledFilesOnlyUnlessToldOtherwise) {
  succeed(R"(echo 'int unused;' | cc -shared -xc - -o libidle.so; build -o job -Wl,--no-as-needed $PWD/libidle.so
             record -N -o n.data ./job 50; record -B -o b.data ./job 50; [ ! -e .debug ]; record ./job 50)");

  EXPECT_THAT(must("perf buildid-list -i n.data"), HasSubstr("/job"));
  EXPECT_THAT(stored("b.data").metadata.features.build_ids(), ::testing::IsEmpty());
  EXPECT_THAT(must("find .debug -name elf"), AllOf(HasSubstr("/job/"), Not(HasSubstr("libidle"))));
  EXPECT_THAT(succeed("record --buildid-all ./job 1; perf buildid-list"), HasSubstr("libidle"));
}

TEST_F(RecordRun, AKilledRecorderLeavesItsSamplesAndEventNames) {
  succeed(R"(build -o job; sonde record -e cpu-clock/name=ticks/u -F 999 -g sh -c 'echo $$ >pid; exec ./job 200 30' &
             await done; sleep 1; kill -KILL $!; while grep -qs '^State:.[RSD]' /proc/$(cat pid)/status; do sleep 0.01; done)");

  EXPECT_GE(stored().samples(), 150U);
  EXPECT_EQ(stored().metadata.events[0].name, "ticks");
  EXPECT_THAT(stored().warnings, HasSubstr("incomplete"));
  EXPECT_GE(share("work;caller"), 90);
}

TEST_F(RecordRun, AFullDiskEndsTheRecordingAndKeepsWhatFitted) {
  const Outcome outcome = attempt("build -o job; ulimit -f 40; record -F 10000 ./job 20000");

  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("what was written so far can be read"));
  EXPECT_GE(share("work"), 80);
}

TEST_F(RecordRun, ReportsEveryLostSample) {
  // The recorder is stopped while the job runs, so nothing empties its one page.
  const Outcome outcome = attempt(R"(build -o job; record -m 1 sh -c 'kill -STOP $PPID; ./job 600; kill -CONT $PPID')");

  const StoredRecording recording = stored();
  const uint64_t lost = std::max(recording.counts.lost_records, recording.counts.lost_samples_by_event[0]);
  EXPECT_GE(lost, 200U);
  EXPECT_THAT(outcome.err, HasSubstr(fmt::format("lost {} samples", lost)));
}

TEST_F(RecordRun, StopsCleanlyOnASignalEndsTheWorkloadAndDiesOfThatSignal) {
  succeed("build -o job");
  for (const int signal : {SIGINT, SIGTERM}) {
    const Outcome outcome = attempt(fmt::format(
        R"sh(python3 -c "import subprocess, sys; print(subprocess.run(sys.argv[1:]).returncode)" \
             sonde record -e cpu-clock:u sh -c 'echo $$ >pid; ./job 50; kill -{} $PPID; exec sleep 100'
           ! kill -0 $(cat pid))sh",
        signal));
    EXPECT_EQ(outcome.out, fmt::format("-{}\n", signal));
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(stored().warnings, "");
    EXPECT_GT(stored().samples(), 0U);
  }
}

TEST_F(RecordRun, PassesOnTheWorkloadsStatus) {
  EXPECT_EQ(attempt("record sh -c 'exit 42'").status, 42);
  EXPECT_EQ(attempt("record sh -c 'kill -KILL $$'").status, 128 + SIGKILL);
  EXPECT_EQ(attempt("env --ignore-signal=CHLD sonde record -e cpu-clock:u sh -c 'exit 7'").status, 7);
}

TEST_F(RecordRun, TheWorkloadSeesWhatItWouldSeeAlone) {
  write("look",
        "env | grep -v '^_=' | sort; ulimit -Sa; ls /proc/self/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; nice");
  const std::string prefix = "ulimit -Sn 100; exec 7</dev/null; env --ignore-signal=PIPE --block-signal=TERM,USR1 ";

  EXPECT_EQ(succeed(prefix + "sonde record -g -e cpu-clock:u bash look"), succeed(prefix + "bash look"));
}

TEST_F(RecordRun, APipeGetsTheRecordingAndNotTheWorkloadsOutput) {
  const Outcome outcome = attempt("sonde record -e cpu-clock:u echo hello | cat >pipe.data");

  EXPECT_THAT(outcome.err, HasSubstr("hello\n"));
  EXPECT_TRUE(stored("pipe.data").metadata.is_pipe);
  EXPECT_EQ(stored("pipe.data").warnings, "");
}

TEST_F(RecordRun, MessagesNeverReachTheFileWhenStandardErrorIsClosed) {
  succeed("record -v sh -c '[ ! -e /proc/$$/fd/2 ]' 2>&-");
  EXPECT_EQ(stored().warnings, "");
}

TEST_F(RecordRun, KeepsThePreviousFileAndLosesNothingToAMistake) {
  succeed("record --cmdline true first; record --cmdline true second");
  EXPECT_THAT(attempt("record no-such-program").err,
              HasSubstr("cannot run 'no-such-program': there is no such command"));
  EXPECT_EQ(attempt("record -e no-such-event touch ran").status, 129);
  EXPECT_THAT(attempt("record -o missing/perf.data touch ran").err, HasSubstr("cannot write 'missing/perf.data'"));

  EXPECT_EQ(must("stat -c '%n %a' perf.data*"), "perf.data 600\nperf.data.old 600\n");
  EXPECT_EQ(stored().metadata.features.command_line().back(), "second");
  EXPECT_EQ(stored("perf.data.old").metadata.features.command_line().back(), "first");
  EXPECT_FALSE(std::filesystem::exists(path("ran")));
}

TEST_F(RecordRun, ADelayLeavesOutSamplesButNotMaps) {
  succeed("build -o job; record -D 100000 -o late.data ./job 50; record -D 20-100000 ./job 300");

  EXPECT_EQ(stored("late.data").samples(), 0U);
  EXPECT_GE(share("work"), 90);
}

TEST_F(RecordRun, LatencyRecordsWhenThreadsRun) {
  succeed("record --latency sleep 0.01");
  EXPECT_GE(stored().count(RecordType::context_switch), 2U);
}

TEST_F(RecordRun, JitAddsSwitchesBeforeTheUsersOwn) {
  const std::string seen = succeed("NODE_OPTIONS=--own PYTHONPERFSUPPORT= DOTNET_PerfMapEnabled=3 record --jit env");

  EXPECT_THAT(seen, ::testing::ContainsRegex("NODE_OPTIONS=--perf-basic-prof[^\n]* --own\n"));
  EXPECT_THAT(seen, AllOf(HasSubstr("PYTHONPERFSUPPORT=1\n"), HasSubstr("DOTNET_PerfMapEnabled=3\n"),
                          HasSubstr("-XX:+PreserveFramePointer")));
}

TEST_F(RecordRun, NamesJitOnlyForARuntimeThatLeftItsCodeUnnamed) {
  succeed("build -o node; cp node python3.11");
  EXPECT_THAT(attempt("record -g ./node 50").err, ::testing::ContainsRegex("Node.js .*record --jit"));
  EXPECT_THAT(attempt("record ./node 50").err,
              AllOf(::testing::ContainsRegex("Node.js .*plain -g"), Not(HasSubstr("--jit"))));
  EXPECT_THAT(attempt("record ./python3.11 50").err, Not(HasSubstr("--jit")));
}

TEST_F(RecordRun, StoresTracepointFormats) {
  write("traced", R"(cd /sys/kernel/tracing && { [ -d events ] || mount -t tracefs none "$PWD"; } && cd ~ && "$@")");
  if (run("unshare -m sh traced test -d /sys/kernel/tracing/events/sched").status != 0) {
    GTEST_SKIP() << "tracefs cannot be read here";
  }
  succeed(R"(unshare -m sh traced sonde record -e sched:sched_process_exit/name=gone/ -g true
             unshare -m sh traced sonde record -e sched:sched_process_exit -o - true >pipe.data)");

  EXPECT_THAT(must("perf script -F trace"), HasSubstr("comm=true"));
  EXPECT_THAT(must("cat pipe.data | perf script -i - -F trace"), HasSubstr("comm=true"));
}

}  // namespace
}  // namespace sonde::testing
