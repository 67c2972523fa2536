// The recorder's end of the memory that it shares with the shim. Profiled processes can write anything into it.
#pragma once
#include <functional>

#include "base/bytes.h"
#include "base/result.h"
#include "capture/heap/shim/channel_types.h"

namespace sonde::capture {

// For one thread at a time, but for the bell.
class HeapLanes {
 public:
  // Of another kind of record, only the header is filled in. Returning false leaves it, and the rest of its lane, for
  // later.
  using Take = std::function<bool(const HeapAllocation& record, ByteSpan stack, HeapLane& lane)>;

  explicit HeapLanes(HeapChannel& channel) : channel_(channel) {}

  void read(const Take& take);
  // Lets the writers have the room of what has been read.
  void give_back_room();
  // Of threads that were killed while they wrote.
  void free_abandoned_lanes();
  uint64_t damaged() const { return damaged_; }

 private:
  void read_lane(size_t index, const Take& take);

  HeapChannel& channel_;
  std::array<uint64_t, heap_lane_count> read_{};
  uint64_t damaged_ = 0;
};

// System V memory, which needs no descriptor or file that a process could close or miss, and goes with its last user.
class SharedHeapChannel {
 public:
  static Result<std::unique_ptr<SharedHeapChannel>> create();
  SharedHeapChannel(int id, HeapChannel* channel) : id_(id), channel_(channel) {}
  SharedHeapChannel(const SharedHeapChannel&) = delete;
  SharedHeapChannel& operator=(const SharedHeapChannel&) = delete;
  ~SharedHeapChannel();

  int id() const { return id_; }
  HeapChannel& channel() const { return *channel_; }

 private:
  int id_;
  HeapChannel* channel_;
};

}  // namespace sonde::capture
