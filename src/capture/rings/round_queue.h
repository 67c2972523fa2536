// Carries chunks from the threads that drain rings to the one that uses them, within a bound in bytes, and tells where
// rounds end.
#pragma once
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "stream/record_sink.h"

namespace sonde::capture {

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

}  // namespace sonde::capture
