#include <random>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "resolve/recording.h"
#include "support/recording_builder.h"
#include "support/sandbox.h"

namespace sonde::resolve {
namespace {

constexpr uint64_t code_start = 0x400000, code_size = 0x8000;

// Every process has its own program at the same addresses, and half of the callers are in no mapping.
std::string write_crowd(const testing::Sandbox& sandbox) {
  constexpr int32_t processes = 40;
  testing::RecordingBuilder builder({testing::timer_event(perfdata::sample_field::callchain)});
  for (int32_t pid = 1; pid <= processes; ++pid) builder.map(1, pid, code_start, code_size, fmt::format("/no/{}", pid));
  std::minstd_rand random;
  for (uint64_t time = 2; time < 20'000; ++time) {
    const uint64_t spread = time % 4000 < 2000 ? code_size : 4;  // Calm stretches turn looking ahead off.
    builder.sample(time, static_cast<int32_t>(1 + random() % processes),
                   {code_start + random() % spread, code_start + code_size - spread + random() % (2 * spread)});
  }
  return builder.write(sandbox.path("perf.data"));
}

TEST(Lookahead, NeverGivesOneProcessTheFramesOfAnother) {
  const testing::Sandbox sandbox;
  Output said;
  Notes notes(said);
  const auto recording = Recording::open(write_crowd(sandbox), {.threads = 1}, notes).value();
  const perfdata::Attr& attr = recording->metadata().events[0].attr;
  size_t right = 0, groups_resolved_ahead = 0, groups = 0;
  const auto check = [&](const perfdata::Sample& sample, const Stack& stack) {
    for (size_t i = 0; i < stack.frames.size(); ++i) {
      const FrameKey& key = recording->frames()[stack.frames[i]];
      const uint64_t address = raw(stack.addresses[i]);
      right += address >= code_start + code_size
                   ? !key.dso && raw(key.offset) == address
                   : key.dso && key.dso->path() == fmt::format("/no/{}", sample.pid) &&
                         raw(key.offset) == address - code_start && key.is_return == (i > 0);
    }
  };
  const auto take = [&](Records records, Worker& worker) {
    worker.lookahead.for_each_group(records, Lookahead::Reach::whole_stack, [&](Records group) {
      ++groups;
      groups_resolved_ahead += !worker.lookahead.frames().empty();
      for (const perfdata::OrderedRecord& record : group) {
        worker.decoder.for_each_sample(record, [&](uint32_t, const perfdata::Sample& sample) {
          worker.resolver.enter(sample.pid, sample.tid, record.order);
          check(sample, worker.resolver.stack(sample, attr));
        });
      }
    });
  };
  ASSERT_TRUE(recording->run({.take = take}));
  EXPECT_EQ(right, 2U * 19'998);
  EXPECT_GT(groups_resolved_ahead, 0U);
  EXPECT_LT(groups_resolved_ahead, groups);
}

TEST(Pass, ThatReadsNoStacksGetsAllOfASampleButItsCopyOfTheStack) {
  namespace field = perfdata::sample_field;
  const testing::Sandbox sandbox;
  testing::RecordingBuilder builder({testing::timer_event(field::stack_user | field::weight)});
  const Bytes copy(512, std::byte{7});
  perfdata::Sample stored;
  stored.ip = 0x1234;
  stored.time = 5;
  stored.user_stack = copy;
  stored.weight = 99;
  const std::string path = builder.add(stored).write(sandbox.path("perf.data"));
  for (const bool reads_stacks : {true, false}) {
    Output said;
    Notes notes(said);
    std::vector<std::array<uint64_t, 3>> seen;
    const auto take = [&](Records records, Worker& worker) {
      for (const perfdata::OrderedRecord& record : records) {
        worker.decoder.for_each_sample(record, [&](uint32_t, const perfdata::Sample& sample) {
          seen.push_back({sample.ip, sample.user_stack.size(), sample.weight});
        });
      }
    };
    ASSERT_TRUE(
        Recording::open(path, {.threads = 1}, notes).value()->run({.take = take, .reads_stacks = reads_stacks}));
    EXPECT_THAT(seen, ::testing::ElementsAre(std::array<uint64_t, 3>{0x1234, reads_stacks ? copy.size() : 0, 99}));
  }
}

}  // namespace
}  // namespace sonde::resolve
