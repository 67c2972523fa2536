#include "capture/files/side_band_snapshot.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/recording_builder.h"

namespace sonde::capture {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class Snapshot : public ::testing::Test {
 protected:
  // The mappings that a new file would start with, as "PID PATH".
  std::vector<std::string> replayed() {
    for (const Bytes& record : std::exchange(built.records, {})) snapshot.apply(record);
    std::vector<std::string> mappings;
    perfdata::for_each_record(snapshot.replay(), [&](perfdata::Record record) {
      const perfdata::SideBand decoded = perfdata::decode_side_band(record, events.layout(0)).value();
      if (const auto* mmap = std::get_if<perfdata::MmapRecord>(&decoded))
        mappings.push_back(fmt::format("{} {}", mmap->pid, mmap->path));
    });
    return mappings;
  }

  testing::RecordingBuilder built;
  perfdata::EventTable events{built.events};
  SideBandSnapshot snapshot{events};
};

TEST_F(Snapshot, KeepsOnlyTheMappingsThatStillShow) {
  for (uint64_t time = 1; time <= 1000; ++time) built.map(time, 7, 0x1000, 0x1000, fmt::format("/plugin-{}", time));

  EXPECT_THAT(replayed(), ElementsAre("7 /plugin-1000"));
}

TEST_F(Snapshot, AChildHasItsParentsMappingsUntilItsExec) {
  built.map(1, 7, 0x1000, 0x1000, "/shell").fork(2, 7, 8);
  EXPECT_THAT(replayed(), ElementsAre("7 /shell", "8 /shell"));

  built.exec(3, 8, "cat").map(4, 8, 0x9000, 0x1000, "/cat");
  EXPECT_THAT(replayed(), ElementsAre("7 /shell", "8 /cat"));
}

TEST_F(Snapshot, ForgetsAProcessOnlyAWhileAfterItsExit) {
  built.exec(1, 7, "cat").map(2, 7, 0x1000, 0x1000, "/cat");
  built.add(perfdata::TaskRecord{true, 7, 1, 7, 1, 3}, {.pid = 7, .tid = 7, .time = 3});
  EXPECT_THAT(replayed(), ElementsAre("7 /cat"));

  built.sample(1'000'000'000, 9, {1});
  EXPECT_THAT(replayed(), IsEmpty());
}

}  // namespace
}  // namespace sonde::capture
