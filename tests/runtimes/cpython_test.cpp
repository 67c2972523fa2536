#include <gmock/gmock.h>

#include "support/abilities.h"
#include "support/script_stacks.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class CPython : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!may_use_bpf()) GTEST_SKIP() << "needs the right to use BPF";
  }

  Sandbox sandbox;
};

TEST_F(CPython, NoStackIsTornWhileTwoChainsAlternate) {
  for (const char* options : {"-g", "--pause -F 499"}) {
    record_running(sandbox, "/usr/bin/python3 $PROGRAMS/runtimes/alternate.py 100", options);
    const Alternation found = check_alternation(printed_stacks(sandbox), "[python]");
    EXPECT_THAT(found.impossible, IsEmpty()) << options;
    EXPECT_GT(found.at_full_depth, found.samples / 2) << options;
    EXPECT_GE(found.whole, found.samples * 0.99) << options;
  }
}

TEST_F(CPython, FramesStandInTheirPlacesAmongNativeOnes) {
  record_running(sandbox, "/usr/bin/python3 $PROGRAMS/runtimes/shapes.py 100", "-g", 2);
  std::vector<std::string> paths, hot_lines;
  for (const PrintedStack& stack : printed_stacks(sandbox)) {
    std::string path;
    for (const PrintedFrame& frame : stack) {
      if (frame.dso == "[python]" || frame.name == "ffi_call" || frame.name == "deflate") path += frame.name + ";";
      if (frame.name == "spin") hot_lines.push_back(frame.line);
    }
    paths.push_back(path);
  }
  const std::string main = "<module> (shapes.py);main;";
  for (const char* rest : {"Größe.__init__;spin;", "Größe.packs;deflate;", "generator;spin;", "in_child;spin;",
                           "sorts_in_c;ffi_call;compare;spin;"})
    EXPECT_THAT(paths, Contains(main + rest));
  EXPECT_THAT(paths, Contains("Thread._bootstrap;Thread._bootstrap_inner;Thread.run;in_thread;spin;"));
  EXPECT_THAT(paths, Contains(EndsWith(";Handle._run;outer_coroutine;inner_coroutine;spin;")));
  EXPECT_GT(std::ranges::count(hot_lines, "shapes.py:17"), hot_lines.size() / 2);
}

TEST_F(CPython, AWaitHasItsFramesAlsoIfItBeganBeforeTheRecording) {
  sandbox.write("sleeper.py", R"(import threading, time
def dozes(): time.sleep(100)
def naps(): time.sleep(0.01)
threading.Thread(target=dozes, daemon=True).start()
time.sleep(0.1)
print("ready", flush=True)
while True: naps()
)");
  record_running(sandbox, "/usr/bin/python3 sleeper.py", "--off-cpu", 0.5);
  const std::string folded = sandbox.must("sonde export --format folded -o -");
  EXPECT_THAT(folded, HasSubstr(";Thread.run;dozes;"));
  EXPECT_THAT(folded, HasSubstr(";<module> (sleeper.py);naps;"));
}

TEST_F(CPython, AStackThatIsTooDeepIsMarked) {
  sandbox.write("deep.py", R"(import sys
sys.setrecursionlimit(5000)
def descend(n):
    if n: return descend(n - 1)
    print("ready", flush=True)
    while True: pass
descend(int(sys.argv[1]))
)");
  record_running(sandbox, "/usr/bin/python3 deep.py 2000", "-g -F 99", 0.5);
  EXPECT_EQ(std::ranges::count(printed_stacks(sandbox).back(), "descend", &PrintedFrame::name), 2001);
  EXPECT_THAT(record_running(sandbox, "/usr/bin/python3 deep.py 3000", "-g -F 99", 0.5),
              HasSubstr("2048 script frames"));
  EXPECT_EQ(printed_stacks(sandbox).back().front().name, "[truncated]");
}

TEST_F(CPython, AnUnknownVersionHasNativeFramesAndIsNamedOnce) {
  sandbox.must(R"(cp -L /usr/bin/python3 python3
    symbol=0x$(nm -D python3 | awk '$3 == "Py_Version" { print $1 }')
    read -r address offset < <(objdump -h python3 | awk '$2 == ".rodata" { print "0x" $4, "0x" $6 }')
    printf '\x63' | dd of=python3 bs=1 seek=$((symbol - address + offset + 2)) conv=notrunc status=none)");
  const std::string said =
      record_running(sandbox, "env PYTHONHOME=/usr ./python3 $PROGRAMS/runtimes/shapes.py 100", "-g", 0.5);
  EXPECT_THAT(said, HasSubstr("Python has only native frames: version 3.99"));
  EXPECT_EQ(said.find("3.99"), said.rfind("3.99"));
  EXPECT_THAT(sandbox.must("sonde script"), AllOf(HasSubstr("_PyEval_EvalFrameDefault"), Not(HasSubstr("[python]"))));
}

TEST_F(CPython, WithoutPrivilegesPausingIsOfferedAndWorks) {
  const std::string record = "setpriv --bounding-set=-all --inh-caps=-all sonde record ";
  const std::string program = " -- /usr/bin/python3 $PROGRAMS/runtimes/alternate.py 0.7 2>&1";
  EXPECT_THAT(sandbox.must(record + "-g" + program),
              AllOf(HasSubstr("Python has only native frames"), HasSubstr("--pause")));
  EXPECT_THAT(sandbox.must(record + "--pause" + program), Not(HasSubstr("only native")));
  EXPECT_GT(check_alternation(printed_stacks(sandbox), "[python]").at_full_depth, 10);
}

}  // namespace
}  // namespace sonde::testing
