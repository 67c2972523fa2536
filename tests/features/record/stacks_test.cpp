// Stacks from end to end: programs whose calls are known, recorded and then printed.
#include <regex>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/text.h"
#include "support/sandbox.h"

namespace sonde::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class Stacks : public ::testing::Test {
 protected:
  // BPF has no such clock. deep_stacks_test.cpp has the stacks that it copies.
  static constexpr std::string_view record_without_bpf = "sonde record -e cpu-clock:u -F 999 -k monotonic_raw";

  // Returns what the recorder said.
  std::string record(std::string_view build, std::string_view how) {
    return sandbox.must(fmt::format("gcc -O2 {} -o program; {} {} 2>&1", build, record_without_bpf, how));
  }

  // Of the stacks that start in `leaf`, the percentage that match. A stack reads "leaf;caller;...;root;".
  size_t share(std::string_view leaf, const std::string& pattern, std::string_view reader = "sonde script") {
    const std::string text = sandbox.must(
        fmt::format(R"({} --no-inline -F ip,sym | awk 'NF {{ printf "%s;", $2; next }} {{ print "" }}')", reader));
    const std::regex wanted(fmt::format("{};{}", leaf, pattern));
    size_t total = 0;
    size_t matching = 0;
    for (const std::string_view stack : split_list(text, '\n')) {
      if (!stack.starts_with(leaf)) continue;
      ++total;
      matching += std::regex_match(stack.begin(), stack.end(), wanted);
    }
    EXPECT_GT(total, 50) << text;
    return total == 0 ? 0 : 100 * matching / total;
  }

  const std::string maybe_in_handler = "(on_signal;([^;]+;){2,5})?";
  const std::string to_start = "main;[^;]+;__libc_start_main[^;]*;_start;";
  Sandbox sandbox;
};

TEST_F(Stacks, AreWholeWithoutFramePointersAndAnyPerfReadsThem) {
  record("-fomit-frame-pointer $PROGRAMS/deep_stack.c", "-g ./program 30");

  const std::string whole = maybe_in_handler + "(descend;){30}" + to_start;
  EXPECT_EQ(share("bottom", whole), 100);
  EXPECT_EQ(share("bottom", whole, "perf script"), 100);
  EXPECT_THAT(sandbox.must("sonde evlist -v"), Not(HasSubstr("STACK_USER")));
}

TEST_F(Stacks, EndInAMarkAndAClosingLineWhenDeeperThanAnyCopy) {
  const std::string said = record("-fomit-frame-pointer $PROGRAMS/deep_stack.c", "-g ./program 90");

  EXPECT_EQ(share("bottom", maybe_in_handler + R"((descend;){20,70}\[truncated\];)"), 100);
  EXPECT_THAT(said, AllOf(HasSubstr("end in [truncated]"), HasSubstr("-fno-omit-frame-pointer")));
}

TEST_F(Stacks, GoOnBeyondTheCopyAsFarAsFramePointersAreKept) {
  record("-fno-omit-frame-pointer $PROGRAMS/deep_stack.c", "-g ./program 90");

  // In the handler, libc's own use of the frame pointer may have led the kernel astray.
  EXPECT_GE(share("bottom", R"((descend;){90}main;.*)"), 40);
  EXPECT_EQ(share("bottom", maybe_in_handler + R"(((descend;){90}main;.*|(descend;)+\[truncated\];))"), 100);
}

TEST_F(Stacks, OfGoThatAreTooDeepGetAdviceThatFitsGo) {
  sandbox.must(R"(cat >deep.go <<END
package main
import "time"
//go:noinline
func descend(depth int) int {
  var room [256]int
  if depth > 0 { room[depth%256] = descend(depth - 1); return room[7] }
  for start := time.Now(); time.Since(start) < 300*time.Millisecond; {}
  return 0
}
func main() { descend(400) }
END
GOCACHE=$PWD/cache go build -o program deep.go)");

  const std::string said = sandbox.must(fmt::format("{} -g ./program 2>&1", record_without_bpf));

  EXPECT_THAT(said, AllOf(HasSubstr("kernel.perf_event_max_stack"), Not(HasSubstr("build with"))));
}

TEST_F(Stacks, OfPerfsDwarfRecordingAreThoseThatPerfFinds) {
  sandbox.must(
      "gcc -O2 $PROGRAMS/deep_stack.c -o program;"
      "perf record -q -e cpu-clock:u -F 999 --call-graph dwarf,32768 ./program 5");

  EXPECT_EQ(share("bottom", maybe_in_handler + "(descend;){5}" + to_start), 100);
  const auto callers = [&](std::string_view reader) {
    return sandbox.must(fmt::format("{} script --no-inline -F ip,sym | grep -E 'descend|on_signal' | wc -l", reader));
  };
  EXPECT_EQ(callers("sonde"), callers("perf"));
}

TEST_F(Stacks, ThatADwarfRecordingCutShortGetANote) {
  record("$PROGRAMS/deep_stack.c", "--call-graph dwarf,4096 ./program 30");

  EXPECT_THAT(sandbox.run("sonde script").err, AllOf(HasSubstr("lack their outer frames"), HasSubstr("4 KB")));
}

TEST_F(Stacks, OfAProgramThatIsEmptiedAsItEndsDoNotCostTheRecording) {
  const std::string said = record("$PROGRAMS/deep_stack.c", "-g sh -c './program; : >program'");

  EXPECT_THAT(said, ::testing::ContainsRegex("wrote [0-9]{3} samples"));
}

#ifdef __x86_64__
TEST_F(Stacks, CrossGeneratedCodeByItsUnwindRecords) {
  for (const std::string_view mode : {"-g", "--call-graph dwarf"}) {
    record("$PROGRAMS/jit_without_frame_pointer.c", fmt::format("-k mono {} ./program", mode));

    EXPECT_EQ(share("helper", "generated;" + to_start), 100) << mode;
  }
}
#endif

}  // namespace
}  // namespace sonde::testing
