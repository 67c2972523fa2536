// Stops real programs at thousands of instructions, and compares our frames with two independent answers: libdw's, and
// the calls and returns that were seen to happen.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "image/unwind/traced_process.h"
#include "support/sandbox.h"

namespace sonde::testing {
namespace {

using image::StackEnd;

// The callers of a program that is being stepped, from watching it.
class WatchedCalls {
 public:
  explicit WatchedCalls(TracedProcess& process, bool is_at_entry_point = false) : process_(process) {
    if (is_at_entry_point) return;
    const auto frames = process.libdw_frames();
    for (size_t index = frames.size(); index-- > 1;) calls_.push_back({frames[index], 0});
  }

  bool step() {
    constexpr uint64_t longest_call = 8;
    const uint64_t pc = process_.pc();
    const uint64_t sp = process_.sp();
    if (!process_.step()) return false;
    const uint64_t return_address = process_.return_address_on_entry();
    const bool has_jumped = process_.pc() - pc > longest_call;
    const bool has_called =
        return_address - pc - 1 < longest_call &&
        (sp - process_.sp() == 8 ? process_.pc() != return_address : has_jumped && sp == process_.sp());
    if (process_.has_entered_handler()) {
      calls_.insert(calls_.end(), {{pc, sp}, {return_address, 0}});
    } else if (!calls_.empty() && process_.pc() == calls_.back().address && process_.sp() >= calls_.back().sp) {
      calls_.pop_back();
    } else if (has_called) {
      calls_.push_back({return_address, sp});
    }
    return true;
  }

  std::vector<uint64_t> frames() const {
    std::vector<uint64_t> addresses = {process_.pc()};
    for (size_t index = calls_.size(); index-- > 0;) addresses.push_back(calls_[index].address);
    return addresses;
  }

 private:
  struct Call {
    uint64_t address;
    uint64_t sp;
  };
  TracedProcess& process_;
  std::vector<Call> calls_;
};

struct FrameBuild {
  const char* name;
  std::string_view command;
};

class EveryInstruction : public ::testing::TestWithParam<FrameBuild> {};

TEST_P(EveryInstruction, HasTheCallersThatWereSeenToCall) {
  const Sandbox sandbox;
  sandbox.must(std::string(GetParam().command) + " $PROGRAMS/frame_shapes.c -o shapes");
  TracedProcess process({sandbox.path("shapes")});
  ASSERT_TRUE(process.run_to_signal());
  process.read_maps();
  WatchedCalls watched(process);

  size_t stops = 0;
  size_t handlers = 0;
  for (; watched.step(); ++stops) {
    StackEnd end{};
    ASSERT_EQ(process.our_frames(end), watched.frames()) << "at stop " << stops << ", " << std::hex << process.pc();
    ASSERT_EQ(end, StackEnd::entry_point);
    handlers += process.has_entered_handler();
  }
  EXPECT_GT(stops, 500);
  EXPECT_EQ(handlers, 1);
}

INSTANTIATE_TEST_SUITE_P(
    Unwinding, EveryInstruction,
    ::testing::Values(FrameBuild{"gcc", "gcc -O2"}, FrameBuild{"unoptimized", "gcc -O0 -no-pie"},
                      FrameBuild{"frame_pointers", "gcc -O2 -fno-omit-frame-pointer"},
                      FrameBuild{"without_header", "gcc -O2 -static"},
                      FrameBuild{"debug_frame", "gcc -O2 -g -gz -fno-asynchronous-unwind-tables -fno-unwind-tables"},
                      FrameBuild{"mold", "gcc -O2 -fuse-ld=mold"}, FrameBuild{"clang_lld", "clang -O2 -fuse-ld=lld"}),
    [](const auto& build) { return build.param.name; });

class EveryInstructionWithoutEntries : public ::testing::TestWithParam<FrameBuild> {};

TEST_P(EveryInstructionWithoutEntries, HasThoseCallersOrSaysThatItStopped) {
  const Sandbox sandbox;
  sandbox.must(std::string(GetParam().command) +
               " -static -fno-asynchronous-unwind-tables $PROGRAMS/frame_shapes.c -o shapes");
  TracedProcess process({sandbox.path("shapes")});
  process.read_maps();
  WatchedCalls watched(process, true);

  size_t stops = 0, whole = 0;
  std::map<std::string, size_t> dead_ends;
  for (; watched.step(); ++stops) {
    StackEnd end{};
    const std::vector<uint64_t> ours = process.our_frames(end);
    std::vector<uint64_t> seen = watched.frames();
    if (end != StackEnd::entry_point) seen.resize(std::min(seen.size(), ours.size()));
    ASSERT_EQ(ours, seen) << "at stop " << stops << ", " << std::hex << process.pc();
    ++(end == StackEnd::entry_point ? whole : dead_ends[fmt::format("{:x}", ours.back())]);
  }
  EXPECT_GT(stops, 1000);
  EXPECT_GE(whole, stops * 97 / 100) << ::testing::PrintToString(dead_ends);
}

INSTANTIATE_TEST_SUITE_P(
    Unwinding, EveryInstructionWithoutEntries,
    ::testing::Values(FrameBuild{"gcc", "musl-gcc -O2"}, FrameBuild{"unoptimized", "musl-gcc -O0"},
                      FrameBuild{"stripped", "musl-gcc -Os -s"},
                      FrameBuild{"frame_pointers", "musl-gcc -O2 -s -fno-omit-frame-pointer -fstack-clash-protection"}),
    [](const auto& build) { return build.param.name; });

class InstalledProgram : public ::testing::TestWithParam<std::vector<std::string>> {};

// After each system call, until the program ends, a run of consecutive instructions.
TEST_P(InstalledProgram, HasTheFramesThatLibdwFinds) {
  constexpr size_t run_length = 40;
  constexpr size_t max_stops = 3000;
  TracedProcess process(GetParam());
  size_t stops = 0;
  size_t whole = 0;
  while (stops < max_stops && process.run_to_system_call() && process.run_to_system_call()) {
    process.read_maps();
    for (size_t index = 0; index < run_length && process.step(); ++index, ++stops) {
      StackEnd end{};
      const auto ours = process.our_frames(end);
      auto theirs = process.libdw_frames();
      // libdw goes on by frame pointers where there is no entry, as in the dynamic linker's start-up code.
      theirs.resize(std::min(theirs.size(), ours.size()));
      ASSERT_EQ(ours, theirs) << "at " << std::hex << process.pc();
      whole += end == StackEnd::entry_point;
    }
  }
  EXPECT_GT(stops, 500);
  EXPECT_GE(whole, stops * 98 / 100);
}

INSTANTIATE_TEST_SUITE_P(Unwinding, InstalledProgram,
                         ::testing::Values(std::vector<std::string>{"/usr/bin/python3", "-Sc", "print(sum(range(9)))"},
                                           std::vector<std::string>{"ls", "-l", "/usr"}));

TEST(ShortCopy, GivesTheInnerFramesAndSaysThatItEnded) {
  const Sandbox sandbox;
  sandbox.must("gcc -O2 $PROGRAMS/frame_shapes.c -o shapes");
  TracedProcess process({sandbox.path("shapes")});
  ASSERT_TRUE(process.run_to_signal());
  process.read_maps();
  const auto whole = process.libdw_frames();

  size_t size = 0;
  for (StackEnd end{}; size < 1024; size += 8) {
    const auto frames = process.our_frames(end, size);
    ASSERT_LE(frames.size(), whole.size());
    EXPECT_TRUE(std::equal(frames.begin(), frames.end(), whole.begin()));
    ASSERT_EQ(end, frames == whole ? StackEnd::entry_point : StackEnd::copy_ended);
    if (end == StackEnd::entry_point) break;
  }
  EXPECT_THAT(size, ::testing::AllOf(::testing::Gt(64), ::testing::Lt(1024)));
}

}  // namespace
}  // namespace sonde::testing
