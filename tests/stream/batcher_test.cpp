#include "stream/batcher.h"

#include <gmock/gmock.h>

#include "support/recording_builder.h"

namespace sonde::stream {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class Batching : public ::testing::Test {
 protected:
  void send_round(std::initializer_list<uint64_t> times) {
    for (const uint64_t time : times)
      ASSERT_TRUE(batcher.send(testing::RecordingBuilder().sample(time, 1, {1}).records[0]));
    ASSERT_TRUE(batcher.end_round(0));
  }

  Result<> take(const perfdata::Batch& batch) {
    std::vector<uint64_t>& times = batches.emplace_back();
    perfdata::WindowReader reader;
    for (const perfdata::Window& window : batch.ordered_windows(1 << 20)) {
      for (const perfdata::OrderedRecord& record : SONDE_TRY(reader.read(window, events)))
        times.push_back(record.order.time);
    }
    return answer;
  }

  perfdata::EventTable events{{testing::timer_event()}};
  std::vector<std::vector<uint64_t>> batches;
  Result<> answer;
  Batcher batcher{events, [this](const perfdata::Batch& batch) { return take(batch); }};
};

TEST_F(Batching, HoldsARecordUntilNoOlderOneCanCome) {
  send_round({10, 30});
  EXPECT_THAT(batches, IsEmpty());

  send_round({20, 40});
  EXPECT_THAT(batches, ElementsAre(ElementsAre(10, 20, 30)));
  EXPECT_EQ(batcher.settled_time(), 30U);

  ASSERT_TRUE(batcher.finish());
  EXPECT_THAT(batches, ElementsAre(ElementsAre(10, 20, 30), ElementsAre(40)));
}

TEST_F(Batching, QuietRoundsReleaseTheRestAndThenGiveNothing) {
  send_round({10});
  for (int round = 0; round < 3; ++round) send_round({});
  ASSERT_TRUE(batcher.finish());

  EXPECT_THAT(batches, ElementsAre(ElementsAre(10)));
}

TEST_F(Batching, PassesBackTheErrorOfItsTaker) {
  answer = fail("no room");
  send_round({10});

  const Result<> finished = batcher.finish();
  ASSERT_FALSE(finished);
  EXPECT_EQ(finished.error().what, "no room");
}

}  // namespace
}  // namespace sonde::stream
