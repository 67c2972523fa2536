// Threads that empty the rings and do nothing else, and one more that hands their records to a sink.
#pragma once
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "base/file.h"
#include "capture/rings/ring.h"
#include "stream/record_sink.h"

namespace sonde::capture {

// For one thread to wake another.
Result<UniqueFd> make_event_fd();
// Raises the calling thread's claim to a CPU, as far as it may.
void ask_to_run_promptly();

// Carries chunks from the threads that drain rings to the one that uses them, within a bound in bytes, and tells where
// rounds end.
class RoundQueue {
 public:
  struct Item {
    stream::Chunk chunk;  // Null if the pass found nothing.
    bool ends_round = false;
    double backlog = 0;
  };

  RoundQueue(size_t drainers, size_t bound_bytes)
      : has_passed_(drainers), open_drainers_(drainers), bound_(bound_bytes) {}

  // Call before a pass over the drainer's rings, and give the result to end_pass. Waits while the queue is full.
  uint64_t begin_pass();
  // A round ends once every drainer has made a pass that began in it. True if this round still waits for others.
  bool end_pass(size_t drainer, uint64_t round, stream::Chunk chunk);
  void close_drainer();
  bool is_nearly_empty();

  // Waits. Nothing once every drainer has closed and the queue is empty.
  std::optional<Item> take();

 private:
  std::mutex mutex_;
  std::condition_variable has_items_, has_room_;
  std::deque<Item> items_;
  std::vector<bool> has_passed_;
  size_t open_drainers_;
  uint64_t round_ = 0;
  size_t bytes_ = 0;
  size_t bound_;
};

// Records that come by another way than the kernel's rings, and are fetched along with those. Without `has_room`, a
// source should hold up whoever makes them.
using RecordSource = std::function<void(Bytes& records, bool has_room)>;

// By the clock that such records and BPF use.
uint64_t monotonic_now();

class Drain {
 public:
  static constexpr std::chrono::milliseconds usual_interval{50};

  // Each group of rings gets a thread, which starts at once. It drains them as they fill, and at least once in each
  // `interval`, or when the eventfd `hurry_fd` says so. The rings and events must outlive this object.
  static Result<std::unique_ptr<Drain>> start(const std::vector<std::vector<Ring*>>& groups,
                                              const perfdata::EventTable& events,
                                              std::chrono::milliseconds interval = usual_interval, int hurry_fd = -1,
                                              std::vector<RecordSource> sources = {});
  Drain(const Drain&) = delete;
  Drain& operator=(const Drain&) = delete;
  ~Drain() { std::ignore = stop(); }

  // Until now the records have waited. From now until stop(), the sink is in use on another thread.
  void deliver_to(stream::RecordSink& sink);

  // These become readable when every followed thread has ended, and when the sink has failed.
  int ended_fd() const { return ended_.get(); }
  int failed_fd() const { return failed_.get(); }

  // Drains once more, and waits until the sink has had everything. The error is the sink's.
  Result<> stop();

 private:
  struct Drainer {
    std::vector<Ring*> rings;
    UniqueFd nudge;
    int hurry_fd = -1;
    std::thread thread;
  };

  Drain(size_t groups, size_t ring_count, const perfdata::EventTable& events, std::chrono::milliseconds interval);
  void serve(size_t index);
  void wait_for_records(Drainer& drainer);
  void pass(size_t index);
  void deliver(stream::RecordSink* sink);

  const perfdata::EventTable& events_;
  const std::chrono::milliseconds interval_;
  std::vector<Drainer> drainers_;
  std::vector<RecordSource> sources_;  // The first drainer has them.
  RoundQueue queue_;
  std::atomic<size_t> live_rings_;
  std::atomic<bool> stopping_ = false;
  UniqueFd ended_;
  UniqueFd failed_;
  std::thread delivery_;
  Result<> delivered_;
};

}  // namespace sonde::capture
