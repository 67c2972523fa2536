#include "resolve/machine.h"

#include <sys/mman.h>

#include <gmock/gmock.h>

#include "resolve/resolver.h"
#include "resolve/sample_filter.h"
#include "support/sandbox.h"

namespace sonde::resolve {
namespace {

class RecordedMachine : public ::testing::Test {
 protected:
  void map(uint64_t time, int32_t pid, uint64_t start, uint64_t length, std::string_view path, uint64_t offset = 0) {
    machine.apply(
        perfdata::MmapRecord{
            .pid = pid, .start = start, .length = length, .file_offset = offset, .path = path, .protection = PROT_EXEC},
        {time});
  }
  std::string name_at(uint64_t time, int32_t pid) { return *resolver.enter(pid, pid, {time}).name; }
  std::string dso_at(uint64_t time, int32_t pid, uint64_t address, perfdata::CpuMode mode = perfdata::CpuMode::user) {
    resolver.enter(pid, pid, {time});
    const Dso* dso = frames[resolver.frame_at(RuntimeAddress{address}, mode)].dso;
    return dso ? dso->short_name() : "none";
  }

  Output said;
  Notes notes{said};
  store::ImageStore store{{}, notes};
  Machine machine{store};
  FrameTable frames;
  Resolver resolver{machine, frames};
};

TEST_F(RecordedMachine, ForgetsTheDeadButNotWhatTheirChildrenInherited) {
  const auto exit = [&](uint64_t time, int32_t pid, int32_t tid) {
    machine.apply(perfdata::TaskRecord{.is_exit = true, .pid = pid, .tid = tid}, {time});
  };
  machine.apply(perfdata::CommRecord{1, 1, "sh", true}, {1});
  map(2, 1, 0x1000, 0x1000, "/bin/sh");
  machine.apply(perfdata::TaskRecord{.pid = 2, .parent_pid = 1, .tid = 2, .parent_tid = 1}, {3});
  machine.apply(perfdata::TaskRecord{.pid = 2, .parent_pid = 2, .tid = 3, .parent_tid = 2}, {4});
  exit(5, 1, 1);
  exit(6, 2, 2);
  exit(9, 2, 3);

  machine.forget_dead({8});
  EXPECT_EQ(machine.tasks().size(), 1U);
  EXPECT_EQ(dso_at(8, 1, 0x1800), "none");
  EXPECT_EQ(dso_at(8, 2, 0x1800), "sh");

  machine.forget_dead({10});
  EXPECT_TRUE(machine.tasks().empty());
  EXPECT_EQ(dso_at(10, 2, 0x1800), "none");
}

TEST_F(RecordedMachine, AChildStartsWithItsParentsNameAndMapsAndThenGoesItsOwnWay) {
  machine.apply(perfdata::CommRecord{1, 1, "sh", true}, {1});
  map(2, 1, 0x1000, 0x1000, "/bin/sh");
  machine.apply(perfdata::TaskRecord{.pid = 2, .parent_pid = 1, .tid = 2, .parent_tid = 1}, {3});
  map(4, 1, 0x1000, 0x1000, "/lib/later.so");
  machine.apply(perfdata::CommRecord{2, 2, "ls", true}, {6});

  EXPECT_EQ(name_at(7, 2), "ls");
  EXPECT_EQ(name_at(5, 2), "sh");
  EXPECT_EQ(name_at(2, 2), ":2");
  EXPECT_EQ(dso_at(5, 2, 0x1800), "sh");
  EXPECT_EQ(dso_at(5, 1, 0x1800), "later.so");
  EXPECT_EQ(dso_at(3, 1, 0x1800), "sh");
}

TEST_F(RecordedMachine, AReusedPidHasNothingOfItsLastHolder) {
  map(1, 2, 0x1000, 0x1000, "/bin/old");
  machine.apply(perfdata::TaskRecord{.pid = 2, .parent_pid = 1, .tid = 2, .parent_tid = 1}, {5});
  EXPECT_EQ(dso_at(4, 2, 0x1800), "old");
  EXPECT_EQ(dso_at(6, 2, 0x1800), "none");
}

TEST_F(RecordedMachine, ARecordThatComesLaterReplacesACachedAnswer) {
  EXPECT_EQ(dso_at(9, 1, 0x1800), "none");
  map(5, 1, 0x1000, 0x1000, "/bin/job");
  EXPECT_EQ(dso_at(9, 1, 0x1800), "job");
}

TEST_F(RecordedMachine, CopiedCodeKeepsItsFileButNewCodeInAnUnloadedLibrarysPlaceDoesNot) {
  map(1, 1, 0x10000, 0x8000, "/bin/server");
  map(2, 1, 0x20000, 0x8000, "/lib/moved.so");
  map(3, 1, 0x30000, 0x8000, "/lib/unloaded.so");
  map(4, 1, 0x11000, 0x1000, "//anon", 0x11000);
  map(5, 1, 0x21000, 0x1000, "//anon", 0x77000);
  map(6, 1, 0x31000, 0x1000, "//anon", 0x31000);

  EXPECT_EQ(dso_at(7, 1, 0x11800), "server");
  EXPECT_EQ(dso_at(7, 1, 0x21800), "moved.so");
  EXPECT_EQ(dso_at(7, 1, 0x31800), "[JIT] tid 1");
}

TEST_F(RecordedMachine, ABpfProgramIsThereOnlyWhileItIsLoaded) {
  machine.apply(perfdata::KsymbolRecord{.address = 0xf000, .length = 64, .name = "bpf_prog_x"}, {2});
  machine.apply(perfdata::KsymbolRecord{.address = 0xf000, .length = 64, .is_removal = true}, {4});
  EXPECT_EQ(dso_at(3, 1, 0xf010, perfdata::CpuMode::kernel), "bpf_prog_x");
  EXPECT_EQ(dso_at(5, 1, 0xf010, perfdata::CpuMode::kernel), "none");
}

#ifdef __x86_64__
TEST_F(RecordedMachine, AReturnAddressAtAFunctionsStartBelongsToTheOneBeforeOnlyAfterACall) {
  const testing::Sandbox sandbox;
  sandbox.write("code.s", R"(
      .macro function name, body; .globl \name; .type \name, @function; \name: \body; .size \name, . - \name; .endm
      function _start, "call last"
      function middle, "nop; nop; nop; nop; nop; nop; nop; ret"
      function last, ret)");
  sandbox.must("cc -static -nostdlib -fuse-ld=bfd -Wl,-Ttext=0x401000 code.s -o code");
  map(1, 1, 0x1000, 0x1000, sandbox.path("code"), 0x1000);
  resolver.enter(1, 1, {2});
  const auto name = [&](uint64_t address, bool is_return) {
    return frames.function(resolver.frame_at(RuntimeAddress{address}, perfdata::CpuMode::user, is_return))->name();
  };

  EXPECT_EQ(name(0x1005, false), "middle");
  EXPECT_EQ(name(0x1005, true), "_start");
  EXPECT_EQ(name(0x100d, true), "last");
}
#endif

TEST(TimeSpans, AreReadInSecondsAndInPercent) {
  const auto spans = [](std::string_view text) {
    std::vector<uint64_t> ends;
    for (const auto span : parse_time_spans(text, {{1000, 2000}}).value_or(std::vector<perfdata::TimeSpan>())) {
      ends.insert(ends.end(), {span.first, span.last});
    }
    return ends;
  };
  using ::testing::ElementsAre;
  EXPECT_THAT(spans("1.5, 123456.000000007"), ElementsAre(1'500'000'000, 123'456'000'000'007));
  EXPECT_THAT(spans(",1 2,"), ElementsAre(0, 1'000'000'000, 2'000'000'000, UINT64_MAX));
  EXPECT_THAT(spans("10%/2,90%-100%"), ElementsAre(1100, 1199, 1900, 2000));
  EXPECT_THAT(spans("2,1"), ElementsAre());
  EXPECT_THAT(spans("10%/11"), ElementsAre());
}

}  // namespace
}  // namespace sonde::resolve
