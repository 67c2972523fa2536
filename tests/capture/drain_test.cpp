#include "capture/rings/drain.h"

#include <linux/perf_event.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include <numeric>

#include <gmock/gmock.h>

#include "support/recording_builder.h"

namespace sonde::capture {
namespace {

// Plays the kernel's part in a ring of one page.
class FilledRing {
 public:
  FilledRing()
      : memory_(static_cast<std::byte*>(
                    ::mmap(nullptr, 2 * page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
                2 * page_size()),
        ring_(*kernel_, memory_, event_.get(), 0) {}

  Ring& ring() { return ring_; }

  // Waits for room, and then wakes the reader.
  void put(ByteSpan record) {
    auto& control = *reinterpret_cast<perf_event_mmap_page*>(memory_.data());
    const uint64_t head = control.data_head;
    while (head + record.size() - std::atomic_ref(control.data_tail).load() > page_size()) std::this_thread::yield();
    for (size_t i = 0; i < record.size(); ++i) memory_[page_size() + (head + i) % page_size()] = record[i];
    std::atomic_ref(control.data_head).store(head + record.size());
  }

 private:
  std::unique_ptr<kernel::Kernel> kernel_ = kernel::make_real_kernel();
  UniqueFd event_{::eventfd(0, EFD_CLOEXEC)};
  std::span<std::byte> memory_;
  Ring ring_;
};

Bytes sample_at(const perfdata::EventTable& events, uint64_t time, ByteSpan stack = {}) {
  perfdata::Sample sample;
  sample.time = time;
  sample.user_stack = stack;
  sample.data_src = time;  // Comes after the stack.
  Bytes record;
  EXPECT_TRUE(events.layout(0).encode(sample, record));
  return record;
}

class TimeCollector : public stream::RecordSink {
 public:
  explicit TimeCollector(const perfdata::EventTable& events) : events_(events) {}

  Result<> write(const stream::Chunk& chunk) override {
    perfdata::for_each_record(*chunk,
                              [this](perfdata::Record record) { rounds.back().push_back(events_.time_of(record)); });
    return outcome;
  }
  Result<> end_round(double) override {
    rounds.emplace_back();
    return {};
  }
  Result<> finish() override { return {}; }

  std::vector<std::vector<uint64_t>> rounds{1};
  Result<> outcome;

 private:
  const perfdata::EventTable& events_;
};

TEST(Ring, TrimsStackCopiesWhereverTheyWrap) {
  const perfdata::EventTable events(
      {testing::timer_event(perfdata::sample_field::stack_user | perfdata::sample_field::data_src)});
  FilledRing filled;
  Bytes stack(1000);
  for (size_t i = 0; i < stack.size(); ++i) stack[i] = static_cast<std::byte>(i);

  for (uint64_t used = 0; used <= stack.size(); ++used) {
    Bytes record = sample_at(events, used, stack), out;
    store_at<uint64_t>(&record[record.size() - 16], used);
    filled.put(record);
    filled.ring().drain(events, out);

    perfdata::Sample sample;
    ASSERT_TRUE(events.layout(0).decode(perfdata::Record(out.data()), sample));
    ASSERT_EQ(perfdata::Record(out.data()).size(), out.size());
    ASSERT_LE(out.size(), record.size() - stack.size() + used + 8);
    ASSERT_TRUE(std::ranges::equal(sample.user_stack, ByteSpan(stack).first(used)));
    ASSERT_EQ(sample.data_src, used);
  }
}

TEST(Drain, SeveralThreadsLoseNothingAndKeepThePromiseOfRounds) {
  const perfdata::EventTable events({testing::timer_event()});
  std::array<FilledRing, 3> filled;
  TimeCollector sink(events);
  const auto drain = Drain::start({{&filled[0].ring()}, {&filled[1].ring(), &filled[2].ring()}}, events);
  (*drain)->deliver_to(sink);
  std::vector<uint64_t> times(4 * page_size() / 16);
  std::iota(times.begin(), times.end(), 1);
  for (const uint64_t time : times) filled.at(time * time / 7 % 3).put(sample_at(events, time));
  ASSERT_TRUE((*drain)->stop());

  ASSERT_GT(sink.rounds.size(), 3U);
  std::vector<uint64_t> seen;
  uint64_t settled = 0, latest = 0;
  for (const std::vector<uint64_t>& round : sink.rounds) {
    EXPECT_THAT(round, ::testing::Each(::testing::Gt(settled)));
    settled = latest;
    seen.insert(seen.end(), round.begin(), round.end());
    if (!seen.empty()) latest = std::ranges::max(seen);
  }
  std::ranges::sort(seen);
  EXPECT_EQ(seen, times);
}

TEST(Drain, ReportsTheSinksFailure) {
  const perfdata::EventTable events({testing::timer_event()});
  FilledRing filled;
  TimeCollector sink(events);
  sink.outcome = fail("full");
  const auto drain = Drain::start({{&filled.ring()}}, events);
  (*drain)->deliver_to(sink);
  filled.put(sample_at(events, 1));

  EXPECT_EQ((*drain)->stop().error().what, "full");
  eventfd_t failures = 0;
  EXPECT_EQ(::eventfd_read((*drain)->failed_fd(), &failures), 0);
}

TEST(RoundQueue, APassThatBeganInAnEarlierRoundDoesNotCount) {
  RoundQueue queue(2, 100);
  const auto chunk = std::make_shared<const Bytes>(25);
  queue.end_pass(0, queue.begin_pass(), chunk);
  const uint64_t stale = queue.begin_pass();
  queue.end_pass(1, queue.begin_pass(), chunk);
  queue.end_pass(0, stale, chunk);
  queue.end_pass(1, queue.begin_pass(), chunk);

  std::vector<std::pair<bool, double>> items;
  for (int i = 0; i < 4; ++i) {
    const RoundQueue::Item item = *queue.take();
    items.emplace_back(item.ends_round, item.backlog);
  }
  EXPECT_EQ(items, (decltype(items){{false, 0.75}, {true, 0.5}, {false, 0.25}, {false, 0}}));
}

}  // namespace
}  // namespace sonde::capture
