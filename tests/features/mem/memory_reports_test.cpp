// `c2c report` and `mem report` on made-up loads and stores.
#include <sys/mman.h>

#include <bit>

#include <gmock/gmock.h>

#include "profile/keys/memory_access.h"
#include "support/recording_builder.h"
#include "support/sandbox.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
namespace memory_flag = profile::memory_flag;

class MemoryReports : public ::testing::Test {
 protected:
  using Access = profile::MemoryAccess;
  static constexpr Access quick_load{.operation = memory_flag::load, .level_bits = memory_flag::hit | memory_flag::l1};
  static constexpr Access contended_load{.operation = memory_flag::load,
                                         .level_bits = memory_flag::hit | memory_flag::l3,
                                         .snoop = memory_flag::snoop_modified};
  static constexpr Access remote_load{
      .operation = memory_flag::load, .snoop = memory_flag::snoop_modified, .level_number = 11, .is_remote = 1};
  static constexpr Access plain_store{.operation = memory_flag::store,
                                      .level_bits = memory_flag::hit | memory_flag::l1};

  // A thread's process is its hundred, and its CPU the rest.
  void add(int count, Access access, int32_t tid, uint64_t address, uint64_t weight = 100) {
    for (int i = 0; i < count; ++i) {
      perfdata::Sample sample;
      static_cast<perfdata::Origin&>(sample) = {
          .pid = tid / 100 * 100, .tid = tid, .time = ++time, .cpu = static_cast<uint32_t>(tid % 100)};
      sample.misc = static_cast<uint16_t>(perfdata::CpuMode::user);
      sample.ip = 0x1000 + access.operation;
      sample.period = 1;
      sample.addr = address;
      sample.weight = weight;
      sample.data_src = std::bit_cast<uint64_t>(access);
      sample.callchain = perfdata::Packed<uint64_t>(stack);
      builder.add(sample);
    }
  }

  Outcome report(std::vector<std::string> words) {
    words.insert(words.end(), {"-i", builder.write(box.path("data"))});
    return run_in_process(std::move(words));
  }

  Sandbox box;
  RecordingBuilder builder{
      {timer_event(perfdata::sample_field::addr | perfdata::sample_field::weight | perfdata::sample_field::data_src)}};
  uint64_t time = 10;
  ByteSpan stack;
};

TEST_F(MemoryReports, RanksLinesAndTellsFalseSharingFromTrue) {
  for (const int32_t tid : {101, 102}) {
    add(15, contended_load, tid, 0x5000 + (tid - 101) * 8, 300);
    add(4, plain_store, tid, 0x5000 + (tid - 101) * 8);
  }
  add(10, remote_load, 101, 0x6010);
  add(2, plain_store, 102, 0x6010);
  add(500, quick_load, 101, 0x7000);

  const std::string text = report({"c2c", "report"}).out;
  EXPECT_THAT(text,
              AllOf(ContainsRegex("Load Local HITM +: +30\n"), ContainsRegex("Total Shared Cache Lines +: +2\n")));
  EXPECT_THAT(
      text, ContainsRegex(" 0 +0x5000 +75.00% +30 +0 +30 +8 +false [^\n]*\n +1 +0x6000 +25.00% +0 +10 +10 +2 +true "));
  EXPECT_THAT(text,
              ContainsRegex("0x8 +50.00% +15 +0 +0 +300 +100 +102 +2 [^\n]*\n +0x8 +0.00% +0 +4 +0 +- +100 +102 +2 "));
  EXPECT_THAT(text, Not(HasSubstr("0x7000")));
  EXPECT_THAT(report({"c2c", "report", "-d", "rmt"}).out,
              AllOf(ContainsRegex("0x6000 +100.00%"), Not(HasSubstr("0x5000"))));
}

TEST_F(MemoryReports, ProcessesShareALineOnlyThroughASharedMapping) {
  for (const auto& [pid, start] : {std::pair<int32_t, uint64_t>(100, 0x10000), {200, 0x90000}}) {
    const perfdata::MmapRecord shared{.pid = pid,
                                      .tid = pid,
                                      .start = start,
                                      .length = 0x1000,
                                      .path = "/dev/shm/ring",
                                      .is_data = true,
                                      .inode = 7,
                                      .protection = PROT_READ | PROT_WRITE,
                                      .flags = MAP_SHARED};
    builder.add(shared, {.pid = pid, .tid = pid, .time = 1});
    add(3, contended_load, pid, start + 0x40);
    add(1, plain_store, pid, start + 0x40);
    add(2, contended_load, pid, 0x5000);
  }
  EXPECT_THAT(report({"c2c", "report"}).out, AllOf(ContainsRegex("Total Shared Cache Lines +: +3\n"),
                                                   ContainsRegex("0x10040 +60.00% +6 +0 +6 +2 +true +ring")));
}

TEST_F(MemoryReports, SaysWhenThereIsNothingToRank) {
  add(5, quick_load, 101, 0x7000);
  EXPECT_THAT(report({"c2c", "report"}).err, HasSubstr("no sampled load took its line"));
  builder = RecordingBuilder();
  EXPECT_THAT(report({"c2c", "report"}).err, HasSubstr("sonde c2c record"));
}

TEST_F(MemoryReports, MemReportWeighsAccessesByTheirLatency) {
  add(10, quick_load, 101, 0x7000, 10);
  add(1, contended_load, 101, 0x5000, 300);
  EXPECT_THAT(report({"mem", "-t", "load", "report", "-s", "mem"}).out,
              ContainsRegex("75.00% +1 +L3 hit *\n +25.00% +10 +L1 hit"));
}

TEST_F(MemoryReports, ColumnsTallyTheAccessesOfEachRow) {
  add(10, quick_load, 101, 0x7000, 10);
  add(1, contended_load, 101, 0x5000, 300);
  EXPECT_THAT(report({"mem", "report", "-F", "overhead,op,cache,comm", "-s", "comm"}).out,
              ContainsRegex("100.00% +100.0% +25.0% +75.0% "));
  EXPECT_THAT(report({"report", "-F", "sample,weight1,comm", "-s", "comm"}).out, ContainsRegex(" 11 +36.4 "));
}

TEST_F(MemoryReports, C2cShowsWhoCalledTheCodeThatShares) {
  builder.events[0].attr.sample_type |= perfdata::sample_field::callchain;
  const uint64_t chain[] = {perfdata::chain_marker::user, 0x1002, 0xca11};
  stack = std::as_bytes(std::span(chain));
  add(4, contended_load, 101, 0x5000);
  EXPECT_THAT(report({"c2c", "report", "-g"}).out, HasSubstr("100.00% <- [unknown]"));
  EXPECT_THAT(report({"c2c", "report"}).out, Not(HasSubstr("100.00% <- [unknown]")));
}

}  // namespace
}  // namespace sonde::testing
