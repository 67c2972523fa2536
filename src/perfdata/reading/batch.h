// A stretch of time in a recording: every record up to some moment that no earlier batch had.
//
// A recording is a series of per-CPU runs, so a sample can come long before the mmap that explains it. A batch hands
// over its side-band records sorted by time, to be applied first. Its samples can then be taken in any order, window
// by window on any thread, each resolved at its own time.
#pragma once
#include <memory>
#include <vector>

#include "base/result.h"
#include "perfdata/event_table.h"
#include "perfdata/reading/storage.h"

namespace sonde::perfdata {

// A record's place in the output: by time, and among equal times by its place in the recording.
struct RecordOrder {
  uint64_t time = 0;
  uint64_t position = 0;
  auto operator<=>(const RecordOrder&) const = default;
};

// Records from the kernel that lie side by side, and whose times never go down.
struct Block {
  std::shared_ptr<const Storage> storage;
  uint64_t offset = 0;
  uint32_t size = 0;
  RecordOrder first;
  uint64_t last_time = 0;

  RecordOrder last() const { return {last_time, first.position + size}; }  // After all of its records.
};

struct OrderedRecord {
  RecordOrder order;
  Record record;
  uint32_t event = 0;  // Its index, or EventTable::unknown.
};

// One task's share of a batch: the records of these blocks that fall between two places.
struct Window {
  std::vector<const Block*> blocks;  // In the recording's order.
  RecordOrder begin;
  RecordOrder end{UINT64_MAX, UINT64_MAX};
  bool is_ordered = false;
};

// Keep one for each worker.
class WindowReader {
 public:
  // The window's records, valid until the next call. By time for an ordered window, else as stored.
  Result<std::span<const OrderedRecord>> read(const Window& window, const EventTable& events);

 private:
  void add_records(const Block& block, ByteSpan bytes, const Window& window, const EventTable& events);

  std::unique_ptr<std::byte[]> room_;  // Not cleared, so it costs nothing where the records lie in memory.
  size_t room_size_ = 0;
  std::vector<OrderedRecord> records_;
  std::vector<OrderedRecord> spare_;
};

struct Batch {
  // Copies of the kernel's records other than samples and call chains, by time. The blocks hold them too.
  std::vector<OrderedRecord> side_band;
  Bytes side_band_bytes;
  std::vector<Block> blocks;  // In the recording's order.

  // The windows point into this batch.
  std::vector<Window> unordered_windows(size_t target_bytes) const;
  std::vector<Window> ordered_windows(size_t target_bytes) const;  // Each is wholly before the next.
};

}  // namespace sonde::perfdata
