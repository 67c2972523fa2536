#include <fmt/format.h>
#include <gmock/gmock.h>

#include "installed_node.h"
#include "support/abilities.h"
#include "support/script_stacks.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ContainsRegex;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr std::string_view javascript = "[javascript]";

class V8 : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!may_open_events()) GTEST_SKIP() << "needs the right to open events";
    if (!has_readable_node()) GTEST_SKIP() << "needs Node.js 20, 22 or 24";
  }

  Sandbox sandbox;
};

// Options that keep all code in one of V8's tiers.
struct V8Tier {
  const char* name;
  const char* options;
};

class V8InTier : public V8, public ::testing::WithParamInterface<V8Tier> {
 protected:
  std::string record(std::string_view program, double seconds) {
    return record_running(sandbox, fmt::format("node {} $PROGRAMS/runtimes/{} 100", GetParam().options, program), "-g",
                          seconds);
  }
};

TEST_P(V8InTier, NoStackIsTornWhileTwoChainsAlternate) {
  EXPECT_THAT(record("alternate.js", 1), Not(HasSubstr("--jit")));
  const Alternation found = check_alternation(printed_stacks(sandbox), javascript);
  EXPECT_THAT(found.impossible, IsEmpty());
  EXPECT_GT(found.at_full_depth, found.samples / 4);  // The compilers have threads too.
  EXPECT_GE(found.whole + 5, found.samples * 0.99);   // Early on, the deoptimizer takes frames apart.
}

TEST_P(V8InTier, FramesHaveTheirLinesAndStandAmongNativeOnes) {
  record("shapes.js", 2);
  std::vector<std::string> paths;
  std::map<std::string, std::map<std::string, size_t>> lines;
  for (const PrintedStack& stack : printed_stacks(sandbox)) {
    std::string path;
    for (const PrintedFrame& frame : stack) {
      if (frame.dso == javascript || frame.name.starts_with("deflate")) path += frame.name + ";";
      if (frame.name.starts_with("v8::internal::Builtin_JsonParse")) path += "JsonParse;";
      if (frame.dso == javascript) ++lines[frame.name][frame.line];
    }
    paths.push_back(path);
  }
  for (const char* end : {"main;Größe;spin;", "main;generator;spin;", "afterAwait;spin;", "main;outer;inner;",
                          "main;(anonymous) (shapes.js:69);spin;", "main;matches;(regular expression);",
                          "(anonymous) (shapes.js:1);inWorker;spin;"})
    EXPECT_THAT(paths, Contains(EndsWith(end)));
  EXPECT_THAT(paths, Contains(ContainsRegex("main;parses;(JsonParse;)?復活;spin;$")));
  EXPECT_THAT(paths, Contains(ContainsRegex("main;packs;.*processChunkSync;deflate")));
  const auto commonest_line = [&](const std::string& name) {
    const auto found = std::ranges::max_element(lines[name], {}, [](const auto& line) { return line.second; });
    return found == lines[name].end() ? "" : found->first;
  };
  EXPECT_EQ(commonest_line("spin"), "shapes.js:8");
  EXPECT_EQ(commonest_line("inner"), "shapes.js:13");
  EXPECT_EQ(commonest_line("outer"), "shapes.js:18");
  EXPECT_EQ(commonest_line("generator"), "shapes.js:36");
}

INSTANTIATE_TEST_SUITE_P(Tiers, V8InTier,
                         ::testing::Values(V8Tier{"interpreted", "--max-lazy --no-opt --no-maglev --no-sparkplug"},
                                           V8Tier{"baseline", "--no-opt --no-maglev --always-sparkplug"},
                                           V8Tier{"optimized", ""}),
                         [](const auto& info) { return info.param.name; });

TEST_F(V8, ALaunchedModuleNeedsNoPrivileges) {
  sandbox.write("a b.mjs", "function works() {\n  while (process.cpuUsage().user < 5e5);\n}\nworks();\n");
  const std::string dropped = may_use_bpf() ? "setpriv --bounding-set=-all --inh-caps=-all " : "";
  EXPECT_THAT(sandbox.must(dropped + "sonde record -g node 'a b.mjs' 2>&1"),
              AllOf(Not(HasSubstr("only native")), Not(HasSubstr("--jit"))));
  const auto is_in_loop = [](const PrintedStack& stack) {
    return stack.front().name != "[truncated]" && std::ranges::count(stack, "a b.mjs:2", &PrintedFrame::line) == 1 &&
           script_part(stack, javascript).find("(anonymous) (a b.mjs:1);works") != std::string::npos;
  };
  EXPECT_GT(std::ranges::count_if(printed_stacks(sandbox), is_in_loop), 50);
}

TEST_F(V8, AWaitHasItsFramesAlsoIfItBeganBeforeTheRecording) {
  if (!may_use_bpf()) GTEST_SKIP() << "needs the right to use BPF";
  sandbox.write("sleeper.js", R"(const { Worker, isMainThread } = require("worker_threads");
const cell = new Int32Array(new SharedArrayBuffer(4));
const say = (text) => require("fs").writeSync(1, text);
function naps() { Atomics.wait(cell, 0, 0, 10); }
function dozes() { Atomics.wait(cell, 0, 0); }
if (isMainThread) { new Worker(__filename); dozes(); }
for (let turn = 0; ; turn++) { naps(); if (turn === 10) say("ready\n"); }
)");
  record_running(sandbox, "node sleeper.js", "--off-cpu", 0.5);
  EXPECT_THAT(sandbox.must("sonde export --format folded -o -"),
              AllOf(HasSubstr(";(anonymous) (sleeper.js:1);dozes;"), HasSubstr(";(anonymous) (sleeper.js:1);naps;")));
}

// The real one does not start with another number in it.
TEST_F(V8, AnUnknownVersionHasNativeFramesAndIsNamedOnce) {
  sandbox.write("node.c", R"(#include <time.h>
int v8dbg_SmiTag, _ZN2v88internal7Version6major_E = 12, _ZN2v88internal7Version6minor_E = 99;
int main(void) { while (clock() < CLOCKS_PER_SEC / 5) for (volatile int i = 0; i < 100000; i++); }
)");
  const std::string said = sandbox.must("cc -rdynamic node.c -o node; sonde record -g -- sh -c './node; ./node' 2>&1");
  EXPECT_THAT(said, AllOf(HasSubstr("Node.js has only native frames: it has V8 12.99"), HasSubstr("--jit")));
  EXPECT_EQ(said.find("12.99"), said.rfind("12.99"));
  EXPECT_THAT(sandbox.must("sonde script"), AllOf(HasSubstr(" main+"), Not(HasSubstr(javascript))));
}

TEST_F(V8, WithJitEachFrameStandsOnceAndNoLogIsLeft) {
  sandbox.must(R"(mkdir other; echo kept >isolate-0x1-1-v8.log
    sonde record -g --jit -- sh -c 'cd other; echo $$ >../pid; exec node $PROGRAMS/runtimes/alternate.js 1'
    rm /tmp/perf-$(<pid).map)");
  EXPECT_EQ(sandbox.must("find . -name 'isolate-*'"), "./isolate-0x1-1-v8.log\n");
  const auto stacks = printed_stacks(sandbox);
  const Alternation found = check_alternation(stacks, javascript);
  EXPECT_THAT(found.impossible, IsEmpty());
  EXPECT_GT(found.at_full_depth, 10);
  // The map's name is right for the rare frame that could not be read. Frames that stood twice would be in most stacks.
  const auto has_name_from_map = [](const PrintedStack& stack) {
    return std::ranges::any_of(
        stack, [](const PrintedFrame& frame) { return frame.name.find("chains.js:2") != std::string::npos; });
  };
  EXPECT_LE(std::ranges::count_if(stacks, has_name_from_map), std::ssize(stacks) / 50);
}

TEST_F(V8, JitLeavesOutTheOptionThatHangsItsOwnProfiler) {
  const auto options = [&](const std::string& before, const std::string& after) {
    return sandbox.must(before + " sonde record -q --jit -o perf.data sh -c 'echo $NODE_OPTIONS' " + after);
  };
  EXPECT_EQ(options("", "--profile"), "--perf-basic-prof --interpreted-frames-native-stack\n");
  EXPECT_EQ(options("", "'node --prof app.js'"), "--perf-basic-prof\n");
  EXPECT_EQ(options("NODE_OPTIONS=--cpu-prof", ""), "--perf-basic-prof --cpu-prof\n");
}

TEST_F(V8, WithJitALogThatWasAskedForIsKept) {
  sandbox.must(R"(pid=$(sonde record --jit -o perf.data node --prof -p process.pid); rm /tmp/perf-$pid.map
    grep -q ^profiler, isolate-*-$pid-v8.log)");
}

}  // namespace
}  // namespace sonde::testing
