// A program is single-stepped, and what it did is written as the packets that the CPU would write.
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <random>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/sandbox.h"
#include "support/trace_builder.h"

namespace sonde::testing {
namespace {
#ifdef __x86_64__

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

struct Step {
  uint64_t address;
  uint64_t code;
};

std::vector<Step> step_through(const std::string& program) {
  const pid_t child = ::fork();
  if (child == 0) {
    ::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
    ::execl(program.c_str(), "stepped", nullptr);
    ::_exit(1);
  }
  std::vector<Step> steps;
  for (int status = 0; ::waitpid(child, &status, 0) == child && WIFSTOPPED(status);) {
    user_regs_struct registers{};
    ::ptrace(PTRACE_GETREGS, child, nullptr, &registers);
    steps.push_back({registers.rip, static_cast<uint64_t>(::ptrace(PTRACE_PEEKTEXT, child, registers.rip, nullptr))});
    ::ptrace(PTRACE_SINGLESTEP, child, nullptr, nullptr);
  }
  return steps;
}

class IntelPt : public ::testing::Test, protected Sandbox {
 protected:
  IntelPt() {
    must("cc -O0 -g -static -nostdlib -fcf-protection=none -Wl,--build-id $PROGRAMS/stepped.c -o stepped");
    steps = step_through(path("stepped"));
    start();
    for (size_t i = 0; i < steps.size(); ++i) encode(steps[i], i + 1 < steps.size() ? steps[i + 1].address : 0);
    save("perf.data");
  }

  void put(uint64_t bytes, size_t count) {
    ByteWriter(packets[cpu]).append(std::as_bytes(std::span(&bytes, 1)).first(count));
  }
  void put_address(uint8_t header, uint64_t address) { put(address << 8 | header | 0x60, 7); }

  // After each system call, the thread goes on 10 microseconds later, on the other CPU.
  void start(uint64_t address = 0) {
    address = address ? address : steps.front().address;
    time += 10'000;
    switches.emplace_back(time - 500, cpu);
    put(0x8202'8202'8202'8202, 8);
    put(0x8202'8202'8202'8202, 8);
    put(time << 8 | 0x19, 8);
    put(0x1d'0302, 4);
    put(0x2302'0199, 4);
    put_address(0x11, address);
    branches += fmt::format(" {:16x} => {:16x}\n", 0, address);
    calls_seen = 0;
  }

  void encode(const Step& step, uint64_t next) {
    const uint8_t first = step.code, second = step.code >> 8;
    bool is_taken = true;
    if (first == 0x0f && second == 0x05) {
      put(0x01, 1);
      branches += fmt::format(" {:16x} => {:16x}\n", step.address, 0);
      cpu = 1 - cpu;
      if (next) start(next);
      return;
    }
    if (first >> 4 == 7 || (first == 0x0f && second >> 4 == 8)) {
      is_taken = next != step.address + (first == 0x0f ? 6 : 2);
      put(is_taken ? 6 : 4, 1);
    } else if (first == 0xc3 && calls_seen > 0) {
      --calls_seen;
      put(6, 1);  // The CPU remembers where the call was.
    } else if (first == 0xc3 || (first == 0xff && (second & 0x38) == 0x10)) {
      put_address(0x0d, next);
      calls_seen += first == 0xff;
    } else {
      calls_seen += first == 0xe8;
      is_taken = first == 0xe8 || first == 0xe9 || first == 0xeb;
    }
    if (is_taken) branches += fmt::format(" {:16x} => {:16x}\n", step.address, next);
  }

  void save(const std::string& name, size_t piece_bytes = SIZE_MAX / 2) {
    TraceBuilder built = TraceBuilder::intel_pt();
    for (const uint32_t each : {0, 1}) {
      for (ByteSpan rest = packets[each]; !rest.empty(); rest = rest.subspan(std::min(rest.size(), piece_bytes)))
        built.piece(each, rest.first(std::min(rest.size(), piece_bytes)));
    }
    add_process_and_write(built, name);
  }

  void add_process_and_write(TraceBuilder& built, const std::string& name) {
    built.exec(1, 7, "stepped").map(2, 7, 0x401000, 0x1000, path("stepped"), 0x1000);
    for (const auto& [when, where] : switches) built.runs(when, 7, where);
    built.write(path(name));
  }

  std::vector<Step> steps;
  std::array<Bytes, 2> packets;
  std::vector<std::pair<uint64_t, uint32_t>> switches;
  std::string branches;
  uint32_t cpu = 0;
  uint64_t time = 1'000'000;
  int calls_seen = 0;
};

TEST_F(IntelPt, GivesEveryBranchAndInstructionInOrder) {
  ASSERT_GT(steps.size(), 500);
  EXPECT_EQ(must("sonde script -i perf.data --itrace=b -F ip,addr"), branches);
  save("pieces.data", 13);
  EXPECT_EQ(must("sonde script -i pieces.data --itrace=b -F ip,addr"), branches);
  std::string instructions;
  for (const Step& step : steps) instructions += fmt::format(" {:16x}\n", step.address);
  EXPECT_EQ(must("sonde script -i perf.data --itrace=i1i -F ip"), instructions);
}

// Each starts in the middle of older packets, and the second has all of the first again.
TEST_F(IntelPt, GivesEachBranchOnceFromSnapshotsThatOverlap) {
  for (const size_t percent : {30, 60, 90, 100}) {
    TraceBuilder built = TraceBuilder::intel_pt(true);
    for (const uint32_t each : {0, 1}) {
      Bytes area(11, std::byte{0xfc});
      ByteWriter(area).append(packets[each]);
      built.piece(each, ByteSpan(area).first(area.size() * percent / 100)).piece(each, ByteSpan(area).subspan(3));
    }
    add_process_and_write(built, "snapshots.data");
    EXPECT_EQ(must("sonde script -i snapshots.data --itrace=b -F ip,addr"), branches) << percent;
  }
}

TEST_F(IntelPt, ListsTheCallsBelowOneFunction) {
  EXPECT_THAT(must("sonde script -i perf.data --call-trace --graph-function rest"),
              AllOf(HasSubstr("rest"), Not(HasSubstr("fibonacci"))));
}

TEST_F(IntelPt, IsReadAsPerfReadsIt) {
  for (const char* options : {"--itrace=b -F comm,tid,cpu,time,ip,addr,sym", "--itrace=c -F ip,addr",
                              "--itrace=r -F ip,addr", "--itrace=i100i -F ip,period"}) {
    const auto words = [&](const char* reader) {
      return must(fmt::format("{} script -i perf.data {} | xargs", reader, options));
    };
    EXPECT_EQ(words("sonde"), words("perf")) << options;
  }
}

TEST_F(IntelPt, ShowsCallsAndStacks) {
  EXPECT_THAT(must("sonde script -i perf.data --call-ret-trace"),
              AllOf(ContainsRegex("call +\\([^\n]*stepped\\) {4}rest"), ContainsRegex("return [^\n]*\\) {8}fibonacci"),
                    HasSubstr("tr end  syscall")));
  EXPECT_THAT(
      must("sonde script -i perf.data --itrace=i1ig -F ip,sym | awk '{printf \"%s;\", $2}'"),
      AllOf(HasSubstr(";;rest;_start;;"), HasSubstr(";;fibonacci;fibonacci;_start;;"), Not(HasSubstr("rest;rest"))));
  EXPECT_THAT(must("sonde report -i perf.data --stdio"), AllOf(HasSubstr("branches:u"), HasSubstr("fibonacci")));
  EXPECT_THAT(must("sonde script -i perf.data --insn-trace=disasm | tail -n 1"), HasSubstr("syscall"));
  EXPECT_THAT(run("sonde script -i perf.data --no-itrace").err, HasSubstr("not decoded"));
}

TEST_F(IntelPt, IsInjectedAsSamplesThatPerfReads) {
  must("sonde inject -i perf.data --itrace=b --strip -o branches.data");
  EXPECT_EQ(must("sonde script -i branches.data -F ip,addr"), branches);
  must("sonde inject -i perf.data --itrace=i100il4 -o blocks.data");
  EXPECT_EQ(must("perf script -i blocks.data -F brstack | xargs -n 4 | wc -l"),
            fmt::format("{}\n", steps.size() / 100));
}

TEST_F(IntelPt, TakesItsProgramsIntoAnArchive) {
  must("sonde archive --as-recorded -i perf.data -o packed.tar.zst; rm stepped");
  EXPECT_EQ(must("sonde script -i packed.tar.zst --itrace=b -F ip,addr"), branches);
}

TEST_F(IntelPt, SaysWhereItLosesTrack) {
  std::mt19937 random(1);
  for (int round = 0; round < 20; ++round) {
    packets[0][random() % packets[0].size()] = static_cast<std::byte>(random());
    save("damaged.data");
    EXPECT_EQ(run("sonde report -i damaged.data --itrace=bi1igl --stdio").status, 0);
  }
  EXPECT_THAT(run("sonde script -i damaged.data").err, HasSubstr("could not be followed"));
  EXPECT_THAT(run("rm stepped; sonde script -i perf.data").err, HasSubstr("stepped is not at hand"));
  EXPECT_THAT(run("sonde script -i perf.data --itrace=q").err, HasSubstr("'q' is not supported"));
}

#else
TEST(IntelPt, IsDecoded) { GTEST_SKIP() << "libipt exists only for x86"; }
#endif
}  // namespace
}  // namespace sonde::testing
