// Script functions in every command that shows native ones. Python stands for all the runtimes.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/abilities.h"
#include "support/script_stacks.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class ScriptFrames : public ::testing::Test {
 protected:
  static constexpr std::string_view busy_program = "/usr/bin/python3 busy.py";
  static constexpr std::string_view hottest = " --stdio --no-children -g none | grep -m 1 -v '^#\\|^$'";

  void SetUp() override {
    if (!may_use_bpf()) GTEST_SKIP() << "needs the right to use BPF";
    sandbox.write("busy.py", R"(class Oven:
    def bake(self):
        while True:
            loaf = 7 ** 2000 % 1000003 + len(str(self))
print("ready", flush=True)
Oven().bake()
)");
  }

  std::string top_row(std::string_view command) const { return sandbox.must(fmt::format("{}{}", command, hottest)); }

  Sandbox sandbox;
};

TEST_F(ScriptFrames, TheInterpretersWorkCountsTowardsTheScriptUnlessItIsAskedFor) {
  record_running(sandbox, busy_program, "-g", 0.5);
  EXPECT_THAT(top_row("sonde report"), ContainsRegex(R"(\[python\] +\[\.\] Oven\.bake)"));
  EXPECT_THAT(top_row("sonde report -s srcline"), HasSubstr("busy.py:4"));
  EXPECT_THAT(sandbox.must("sonde report --stdio"), Not(HasSubstr("_PyEval_EvalFrameDefault")));
  EXPECT_THAT(top_row("sonde report --evaluator"), Not(HasSubstr("[python]")));
  EXPECT_THAT(sandbox.must("sonde report --stdio --evaluator"), HasSubstr("_PyEval_EvalFrameDefault"));
  EXPECT_THAT(sandbox.must("sonde flame -o page.svg; cat page.svg"),
              AllOf(HasSubstr("Oven.bake"), Not(HasSubstr("_PyEval"))));
  for (const char* format : {"folded", "jsonl", "speedscope", "firefox", "pprof"})
    EXPECT_THAT(sandbox.must(fmt::format("sonde export --format {} -o - | gzip -dcf", format)), HasSubstr("Oven.bake"))
        << format;
}

TEST_F(ScriptFrames, AreLeftOutOnRequest) {
  record_running(sandbox, busy_program, "-g --no-script-frames", 0.3);
  EXPECT_THAT(sandbox.must("sonde script"), AllOf(HasSubstr("_PyEval_EvalFrameDefault"), Not(HasSubstr("[python]"))));
}

TEST_F(ScriptFrames, AreAnnotatedByLine) {
  record_running(sandbox, busy_program, "-g", 0.5);
  EXPECT_THAT(sandbox.must("sonde annotate --stdio bake 2>&1"),
              AllOf(ContainsRegex(R"([0-9]{2}\.[0-9]{2} : +4 +loaf = 7)"), HasSubstr("def bake(self):"),
                    Not(HasSubstr("newer"))));
  EXPECT_THAT(sandbox.must("echo >>busy.py; sonde annotate --stdio Oven.bake 2>&1"),
              HasSubstr("newer than the recording"));
}

TEST_F(ScriptFrames, AreMatchedBetweenRecordings) {
  record_running(sandbox, busy_program, "-g", 0.3);
  record_running(sandbox, busy_program, "-g", 0.3);
  EXPECT_THAT(sandbox.must("sonde diff"), ContainsRegex(R"([0-9]ms +[0-9.]+ms .*\[python\] +\[\.\] Oven\.bake)"));
  EXPECT_EQ(sandbox.must("sonde diff | grep -c Oven.bake"), "1\n");
}

TEST_F(ScriptFrames, NeedNothingButTheRecording) {
  record_running(sandbox, busy_program, "-g -N --switch-output=200ms", 0.7);
  record_running(sandbox, busy_program, "-g -N -o overwritten --overwrite", 0.3);
  sandbox.must(fmt::format(R"(sonde record -N -g -o - -- prlimit --cpu=1 --core=0 {} >piped || true
    sonde archive -i overwritten -o packed.tar.zst; files=(perf.data.*); mv ${{files[1]}} second; rm -rf busy.py .debug)",
                           busy_program));
  for (const char* file : {"second", "overwritten", "piped", "packed.tar.zst"})
    EXPECT_THAT(top_row(fmt::format("sonde report -i {}", file)), HasSubstr("Oven.bake")) << file;
}

TEST_F(ScriptFrames, HaveTheSameNamesInPerfAlsoAfterTheRecorderWasKilled) {
  sandbox.must(fmt::format(R"({} >/dev/null & program=$!; trap 'kill $program' EXIT
    sonde record -g -p $program & recorder=$!
    until compgen -G '.debug/?python?/*/elf' >/dev/null; do sleep 0.1; done
    sleep 0.3; kill -9 $recorder; wait $recorder || true)",
                           busy_program));
  EXPECT_THAT(top_row("sonde report"), HasSubstr("Oven.bake"));
  EXPECT_THAT(sandbox.must("perf script -F ip,sym,dso 2>&1"), HasSubstr("Oven.bake (/[python])"));

  record_running(sandbox, busy_program, "-g", 0.3);
  EXPECT_THAT(sandbox.must("perf script -F ip,sym,srcline 2>&1"), ContainsRegex("Oven.bake\n +busy.py:4"));
  // That drops our records, so the names come from the cache.
  EXPECT_THAT(sandbox.must("perf inject -i perf.data -o passed; sonde script -i passed"), HasSubstr("Oven.bake"));
}

TEST_F(ScriptFrames, ShowInTopWithoutAnyOption) {
  const std::string screens =
      sandbox.must(fmt::format(R"(mkfifo ready; {} >ready & program=$!; trap 'kill $program' EXIT
    read -r _ <ready; timeout 100 sonde top --stdio -d 0.3 -p $program </dev/null | grep -m 1 Oven.bake || true)",
                               busy_program));
  EXPECT_THAT(screens, ContainsRegex(R"(\[python\] +\[\.\] Oven\.bake)"));
}

}  // namespace
}  // namespace sonde::testing
