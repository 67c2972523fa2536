// With the `java` that comes first in PATH.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/text.h"
#include "support/abilities.h"
#include "support/script_stacks.h"

namespace sonde::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::MatchesRegex;
using ::testing::Not;

class HotSpot : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!may_open_events()) GTEST_SKIP() << "needs the right to open events";
    if (!is_installed("javac")) GTEST_SKIP() << "needs a JDK";
    if (sandbox.must("uname -m") != "x86_64\n") GTEST_SKIP() << "needs x86-64";
    sandbox.must("cp $PROGRAMS/runtimes/*.java .; javac -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC *.java");
  }

  // With -Xbatch a method is compiled after so many calls, however busy the machine is.
  static std::string java(std::string_view arguments) {
    return fmt::format("java -Xbatch -XX:+UseSerialGC -XX:-UsePerfData {}", arguments);
  }

  // The Java frames of each stack that has `wanted` among them, without parameters, and after "[truncated]" if it is.
  std::vector<std::string> paths_through(std::string_view wanted) const {
    std::vector<std::string> paths;
    for (const PrintedStack& stack : printed_stacks(sandbox)) {
      std::string path = stack.front().name == "[truncated]" ? "[truncated];" : "";
      for (const PrintedFrame& frame : stack) {
        if (frame.dso == "[java]" && !frame.name.starts_with('['))
          path += frame.name.substr(0, frame.name.find('(')) + ";";
      }
      if (path.find(wanted) != path.npos) paths.push_back(path);
    }
    EXPECT_THAT(paths, Not(IsEmpty())) << wanted;
    return paths;
  }

  // Of the shape "calls".
  void expect_whole_chain_of_steps() const {
    const std::string deepest =
        "Shapes.main;Shapes.calls;Shapes.next;Shapes$First.take;Shapes.next;Shapes$Second.take;Shapes.next;"
        "Shapes$Third.take;Shapes.next;";
    const auto paths = paths_through(".take;");
    const auto is_right = [&](const std::string& path) { return deepest.starts_with(path); };
    for (const std::string& path : paths) ASSERT_TRUE(is_right(path) || path.starts_with("[truncated]")) << path;
    EXPECT_GE(std::ranges::count_if(paths, is_right) + 1, paths.size() * 0.99);
  }

  std::string line_marked(std::string_view comment) const {
    return "Shapes.java:" + std::string(trim(sandbox.must(fmt::format("sed -n '\\,// {}$,=' Shapes.java", comment))));
  }

  Sandbox sandbox;
};

class HotSpotTier : public HotSpot, public ::testing::WithParamInterface<std::pair<const char*, const char*>> {
 protected:
  void record(std::string_view program) const {
    record_running(sandbox, java(fmt::format("{} {}", GetParam().second, program)));
  }
};

INSTANTIATE_TEST_SUITE_P(Runtimes, HotSpotTier,
                         ::testing::Values(std::pair("Interpreter", "-Xint"),
                                           std::pair("C1", "-XX:TieredStopAtLevel=1"), std::pair("C2", "")),
                         [](const auto& info) { return info.param.first; });

TEST_P(HotSpotTier, NoStackIsTornWhileTwoChainsAlternate) {
  record("Alternate 100");
  const Alternation found = check_alternation(printed_stacks(sandbox), "[java]");
  EXPECT_THAT(found.impossible, IsEmpty());
  EXPECT_GT(found.at_full_depth, found.samples / 4);
  EXPECT_GE(found.whole + 1, found.samples * 0.99);
}

TEST_P(HotSpotTier, MethodsHaveTheirNamesAndLines) {
  record("Shapes library");
  const std::string hashing = line_marked("hashing"), spinning = line_marked("spinning");
  size_t in_spin = 0, on_hot_line = 0;
  for (const PrintedStack& stack : printed_stacks(sandbox)) {
    if (stack.back().name != "Shapes.spin(long)") continue;
    ++in_spin;
    on_hot_line += stack.back().line == spinning;
    ASSERT_EQ(script_part(stack, "[java]"),
              "[call_stub];Shapes.main(String[]);Shapes.library(int[][], String);Shapes$$Lambda.run();"
              "Shapes.lambda$library$0(Map);java.util.HashMap.get(Object);java.util.HashMap.getNode(Object);"
              "java.util.HashMap.hash(Object);Shapes$SlowKey.hashCode();Shapes.spin(long)");
    ASSERT_EQ(stack.end()[-2].line, hashing);
    ASSERT_THAT(stack.end()[-3].line, MatchesRegex("HashMap.java:[1-9][0-9]+"));
  }
  EXPECT_GT(on_hot_line, in_spin / 2);
}

// Most of its samples are in prologues, epilogues and the stubs that dispatch calls.
TEST_P(HotSpotTier, NoCallerIsSkippedBetweenTwoFrames) {
  record("Shapes calls");
  expect_whole_chain_of_steps();
}

TEST_F(HotSpot, NoFrameIsAddedOrLostBetweenCompiledAndInterpretedCode) {
  // One sample in a thousand is in the stub through which a compiled method calls the interpreter.
  record_running(
      sandbox,
      java("-XX:TieredStopAtLevel=1 -XX:CompileCommand=quiet -XX:CompileCommand=exclude,Shapes::next Shapes calls"),
      "-g -F 3999");
  expect_whole_chain_of_steps();
}

TEST_F(HotSpot, FramesStandInTheirPlacesAmongNativeOnes) {
  record_running(sandbox, java("Shapes upcall"), "-g", 0.5);
  std::vector<std::string> paths;
  for (const PrintedStack& stack : printed_stacks(sandbox)) {
    std::string path;
    for (const PrintedFrame& frame : stack) path += (frame.dso == "[java]" ? frame.name : frame.dso) + ";";
    if (stack.back().name == "Shapes.spin(long)") paths.push_back(path);
  }
  ASSERT_THAT(paths, Not(IsEmpty()));
  EXPECT_THAT(paths, Each(MatchesRegex(R"((libc[^;]*;)+(libjli.so;)+(libjvm.so;)+\[[^;]*\];Shapes.main[^;]*;)"
                                       R"((java.lang.Class.forName[^;]*;)+libjava.so;(libjvm.so;)+\[[^;]*\];)"
                                       R"(Shapes\$Initialized.<clinit>\(\);Shapes.spin\(long\);)")));
}

TEST_F(HotSpot, AnIntrinsicOfTheInterpreterHasItsCaller) {
  record_running(sandbox, java("-Xint Shapes sines"), "-g", 0.5);
  const auto paths = paths_through("");
  EXPECT_GT(std::ranges::count(paths, "Shapes.main;Shapes.sines;"), paths.size() * 0.9);
}

TEST_F(HotSpot, AFrameThatAwaitsDeoptimizationKeepsItsInlinedMethods) {
  record_running(sandbox, java("Shapes deoptimized"), "-g", 0.5);
  EXPECT_THAT(paths_through("Shapes.spin;"),
              Each(MatchesRegex("Shapes.main;Shapes.deoptimized;Shapes.outer;Shapes.inner;[^;]*Lambda.run;"
                                "Shapes.lambda[^;]*;Shapes.spin;")));
}

TEST_F(HotSpot, AnUnloadedClassDoesNotLendItsNameToTheNext) {
  record_running(sandbox, java("-Xint Shapes unloaded"), "-g", 3);
  // A recorder that is held up for half a second does find the next class.
  for (const auto& [caller, callee] : {std::pair("even", "Even"), std::pair("odds", "Odds")}) {
    const auto paths = paths_through(fmt::format("{};Shapes.repeat;", caller));
    const auto is_right = ::testing::Matches(HasSubstr(fmt::format("repeat;{}.run", callee)));
    EXPECT_GT(std::ranges::count_if(paths, is_right), paths.size() / 2) << caller;
  }
}

TEST_F(HotSpot, AWaitHasItsFramesAlsoIfItBeganBeforeTheRecording) {
  if (!may_use_bpf()) GTEST_SKIP() << "needs the right to use BPF";
  record_running(sandbox, java("Shapes blocked"), "--off-cpu", 0.5);
  const std::string folded = sandbox.must("sonde export --format folded -o -");
  EXPECT_THAT(folded, ContainsRegex(R"(Shapes.blocked\(\);Shapes.naps\(\);java.lang.Thread.sleep)"));
  for (const char* wait : {R"(sleeps\(\);java.lang.Thread.sleep)", R"(parks\(\);java.util.concurrent.locks.)",
                           R"(accepts\(\);java.net.ServerSocket.accept)", R"(locks\(\);)"})
    EXPECT_THAT(folded, ContainsRegex(fmt::format("java.lang.Thread.run[^\n]*;Shapes.{}", wait))) << wait;
}

TEST_F(HotSpot, ALaunchedProgramNeedsNoPrivileges) {
  const std::string said = sandbox.must(
      fmt::format("setpriv --bounding-set=-all --inh-caps=-all sonde record -g -- {} 2>&1", java("Alternate 100 100")));
  EXPECT_THAT(said, Not(ContainsRegex("only native|--jit")));
  const Alternation found = check_alternation(printed_stacks(sandbox), "[java]");
  EXPECT_THAT(found.impossible, IsEmpty());
  EXPECT_GT(found.at_full_depth, 10);
}

TEST_F(HotSpot, AnUnknownVersionHasNativeFramesAndIsNamedOnce) {
  sandbox.must(R"sh(mkdir -p jdk/lib/server; home=$(dirname "$(realpath "$(command -v java)")")/..
    cp "$home/lib/server/libjvm.so" jdk/lib/server; ln -s "$home"/lib/*.so "$home"/lib/modules jdk/lib
    for at in $(grep -abo ' JRE (' jdk/lib/server/libjvm.so | cut -d: -f1); do
      printf 99 | dd of=jdk/lib/server/libjvm.so bs=1 seek=$((at + 6)) conv=notrunc status=none
    done)sh");
  const std::string said = record_running(sandbox, java("-XXaltjvm=$PWD/jdk/lib/server Alternate 100"), "-g", 0.5);
  EXPECT_THAT(said, HasSubstr("Java has only native frames: it is version 99"));
  EXPECT_EQ(said.find("version 99"), said.rfind("version 99"));
  EXPECT_THAT(sandbox.must("sonde script"), Not(HasSubstr("[java]")));
}

}  // namespace
}  // namespace sonde::testing
