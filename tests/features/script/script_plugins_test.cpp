// Python scripts, filter libraries and CTF, on one made-up recording.
#include "support/traced_story.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class ScriptedStory : public TracedStory {
 protected:
  void SetUp() override {
    const size_t opened = story.define("shop", "opened", "door_comm,count,mode",
                                       R"("%s", __print_flags(REC->mode, "|", { 1, "WIDE" }, { 2, "LATE" }))");
    story.events.push_back(timer_event(perfdata::sample_field::callchain, "cpu-clock", 9));
    box.write("kallsyms", story.map_kernel("start,unlock,end"));
    story.exec(1, 5, "baker").exec(1, 6, "clerk");
    story.hit(opened, {.pid = 5, .tid = 5, .time = at(1), .cpu = 1}, {"front", -3, 3}, {in_function(1)});
    story.sample(at(2), 6, {0x1234}, 700, 1);
    story.write(box.path("perf.data"));
  }

  // The interpreter does not free all that it has.
  Outcome script(std::string_view words) const {
    return box.run(fmt::format(
        "ASAN_OPTIONS=detect_leaks=0 PERF_EXEC_PATH=$PWD sonde script --kallsyms kallsyms {} </dev/null", words));
  }
};

TEST_F(ScriptedStory, ReachesAScriptsHandlers) {
  box.write("mine.py", R"(
import sys
from Core import *
def trace_begin(): print("begin", sys.argv[1:])
def shop__opened(name, context, cpu, secs, nsecs, pid, comm, chain, door, count, mode):
    print(name, cpu, secs, nsecs, comm, chain[0]["sym"]["name"], door, count, flag_str(name, "mode", mode))
def process_event(event): print(event["ev_name"], event["comm"], event["sample"]["period"], hex(event["sample"]["ip"]))
def trace_end(): print("end")
)");
  EXPECT_EQ(script("-s mine.py -- -x 'a b'").out,
            "begin ['-x', 'a b']\nshop__opened 1 1 1000000 baker unlock front -3 WIDE | LATE\ncpu-clock clerk 700 "
            "0x1234\nend\n");
  EXPECT_THAT(script("-c clerk -s mine.py").out, Not(HasSubstr("front")));

  EXPECT_EQ(script("-g python").status, 0);
  EXPECT_THAT(script("-s perf-script.py").out, AllOf(HasSubstr("door_comm=front, count=-3"), HasSubstr("period=700")));
}

TEST_F(ScriptedStory, EndsWithAScriptsFault) {
  box.write("bad.py", "def process_event(event):\n    print('before')\n    event['nothing']\n");
  const Outcome failed = script("-s bad.py");
  EXPECT_EQ(std::pair(failed.status, failed.out), std::pair(1, std::string("before\n")));
  EXPECT_THAT(failed.err, AllOf(HasSubstr("line 3"), HasSubstr("KeyError")));
  box.write("leaves.py", "raise SystemExit(7)");
  EXPECT_EQ(script("-s leaves.py").status, 7);
  EXPECT_THAT(box.run("SONDE_LIBPYTHON=/nowhere sonde script -i perf.data -s bad.py").err, HasSubstr("libpython3"));
}

TEST_F(ScriptedStory, RunsAnInstalledScriptByName) {
  box.write("scripts/python/count.py", "import sys\ndef trace_end(): print(sys.argv[1])");
  box.write("scripts/python/bin/count-report",
            "# description: counts\nperf script -s \"$PERF_EXEC_PATH\"/scripts/python/count.py \"$@\"");
  EXPECT_THAT(squeezed_lines(script("-l").out), HasSubstr("\ncount counts\n"));
  EXPECT_EQ(script("report count \"it's \\$(here)\"").out, "it's $(here)\n");
}

TEST_F(ScriptedStory, PassesThroughAFilterLibrary) {
  box.write("filter.c", R"(
    #include <stdio.h>
    struct sample { unsigned size, latencies; unsigned long ip; int pid; };
    struct { void *place, *data; char** (*arguments)(void*, int*); void* rest[126]; } perf_dlfilter_fns;
    __attribute__((constructor)) static void loaded(void) { puts("loaded"); }
    int filter_event(void* data, const struct sample* sample, void* context) {
      int count;
      return sample->pid != *perf_dlfilter_fns.arguments(context, &count)[0] - '0';
    })");
  box.must("cc -shared -fPIC -s filter.c -o filter.so");
  EXPECT_EQ(squeezed_lines(script("--dlfilter filter.so --dlarg 6 -G -F comm").out), "\nloaded\nclerk\n");
  EXPECT_THAT(script("--list-dlfilters").out, AllOf(HasSubstr("filter.so"), Not(HasSubstr("loaded"))));
}

TEST_F(ScriptedStory, IsReadByBabeltrace) {
  if (!is_installed("babeltrace2")) GTEST_SKIP() << "babeltrace2 is not installed";
  const std::string convert = "sonde data convert -i perf.data --to-ctf ";
  EXPECT_THAT(box.must(convert + "trace --all; babeltrace2 --clock-seconds trace"),
              AllOf(HasSubstr(R"(perf_comm: { cpu_id = 0 }, { pid = 6, tid = 6, comm = "clerk" })"),
                    ::testing::ContainsRegex(
                        R"(1\.001000000.*shop:opened: . cpu_id = 1 .*door_comm = "front", count = -3, mode = 3)"),
                    HasSubstr("perf_period = 700, perf_callchain_size = 2")));
  EXPECT_THAT(box.run(convert + "trace").err, HasSubstr("add --force"));
  EXPECT_THAT(box.must(convert + "trace -f; babeltrace2 trace"), Not(HasSubstr("perf_comm")));
  EXPECT_THAT(box.run(convert + ". -f").err, HasSubstr("it holds other files"));
  EXPECT_THAT(box.run(convert + "trace -f --tod").err, HasSubstr("record with -k"));
  EXPECT_THAT(box.must("babeltrace2 trace"), HasSubstr("front"));
}

}  // namespace
}  // namespace sonde::testing
