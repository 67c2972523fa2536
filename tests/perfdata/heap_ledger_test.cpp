// Which bytes are live and at the peak, in made-up recordings.
#include "perfdata/reading/heap_ledger.h"

#include <random>

#include <gmock/gmock.h>

#include "perfdata/reading/reader.h"
#include "support/recording_builder.h"
#include "support/sandbox.h"

namespace sonde::perfdata {
namespace {

class HeapLedgerTest : public ::testing::Test {
 protected:
  using Totals = std::array<uint64_t, 3>;  // Live, at the peak and allocated.

  static std::vector<Event> described() {
    std::vector<Event> events;
    events.reserve(std::size(heap_event_names));
    for (const std::string_view name : heap_event_names)
      events.push_back(
          testing::timer_event(sample_field::addr | sample_field::weight, std::string(name), events.size() + 1));
    return events;
  }

  void allocate(uint64_t time, int32_t pid, uint64_t address, uint64_t size, uint64_t period = 0) {
    Sample sample;
    static_cast<Origin&>(sample) = {pid, pid, time};
    sample.addr = address;
    sample.weight = size;
    sample.period = period ? period : size;
    builder.add(sample, 2);
  }
  void release(uint64_t time, int32_t pid, uint64_t address, uint64_t length = 0) {
    const HeapRelease entry{time, address, length, pid};
    encode_heap_releases({&entry, 1}, {0, 0, time, 1}, SampleLayout(builder.events[0].attr),
                         builder.records.emplace_back());
  }
  void exit(uint64_t time, int32_t pid) {
    builder.add(TaskRecord{.is_exit = true, .pid = pid, .tid = pid, .time = time}, {pid, pid, time});
  }

  Totals totals(TimeSpan span = {0, UINT64_MAX}) const {
    Output unseen;
    Notes notes(unseen);
    Reader reader = Reader::open(builder.write(sandbox.path("perf.data")), notes).value();
    std::vector<Batch> batches;
    while (auto batch = reader.next_batch().value()) batches.push_back(*std::move(batch));
    return HeapLedger::read(batches, reader.metadata().events, {0}, {.span = span}).value().summary().totals;
  }

  testing::Sandbox sandbox;
  testing::RecordingBuilder builder{described()};
};

TEST_F(HeapLedgerTest, ASpanOfTimeHasItsOwnEndAndPeak) {
  allocate(10, 1, 0x1000, 8, 100);
  allocate(20, 1, 0x2000, 500);
  release(30, 1, 0x2000);
  allocate(40, 1, 0x2000, 20);
  release(50, 1, 0x1000);
  allocate(60, 1, 0x3000, 3);

  EXPECT_EQ(totals(), (Totals{23, 600, 623}));
  EXPECT_EQ(totals({35, 45}), (Totals{120, 120, 20}));
  EXPECT_EQ(totals({21, 29}), (Totals{600, 600, 0}));
}

TEST_F(HeapLedgerTest, AnExitLeavesLeaksAndAnExecOrAnotherProcessDoesNot) {
  allocate(10, 1, 0x1000, 100);
  release(11, 2, 0x1000);
  exit(20, 1);
  allocate(30, 2, 0x1000, 70);
  builder.exec(40, 2, "next");
  allocate(50, 2, 0x5000, 5);
  exit(55, 2);  // Of its first thread alone.
  allocate(60, 2, 0x6000, 1);
  release(70, 2, 0x5000);

  EXPECT_EQ(totals(), (Totals{101, 100, 176}));
  EXPECT_EQ(totals({0, 35}), (Totals{70, 100, 170}));
}

TEST_F(HeapLedgerTest, MappingsAgreeWithAModelOfEachByte) {
  std::mt19937 random(7);
  std::array<bool, 300> is_mapped{};
  Totals expected{};
  for (uint64_t time = 1; time < 2000; ++time) {
    const uint64_t start = random() % 200, size = 1 + random() % 60;
    const bool maps = random() % 2 == 0;
    maps ? allocate(time, 1, start, size) : release(time, 1, start, size);
    std::fill_n(&is_mapped[start], size, maps);
    expected[0] = std::ranges::count(is_mapped, true);
    expected = {expected[0], std::max(expected[0], expected[1]), expected[2] + (maps ? size : 0)};
  }
  std::ranges::shuffle(builder.records, random);
  EXPECT_EQ(totals(), expected);
}

}  // namespace
}  // namespace sonde::perfdata
