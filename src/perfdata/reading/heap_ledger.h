// Replays a recording's allocations and releases, to tell which of them were held at the end and at the peak.
#pragma once
#include <absl/container/flat_hash_map.h>

#include "perfdata/features.h"
#include "perfdata/heap_sample.h"
#include "perfdata/reading/batch.h"

namespace sonde::perfdata {

// What a reader is to see of the heap.
struct HeapChoice {
  std::vector<HeapView> views{HeapView::allocated};  // A sample comes once for each that it counts in.
  bool hides_other_events = false;
  TimeSpan span{0, UINT64_MAX};  // In which the peak is sought, and at whose end blocks are live.
};

struct HeapSummary {
  struct Level {
    uint64_t time;
    uint64_t bytes;
  };

  uint64_t bytes(HeapView view) const { return totals.at(static_cast<size_t>(view)); }

  std::array<uint64_t, 3> totals{};  // By view.
  uint64_t peak_time = 0;
  // What was held over time. Each level holds until the next, and a short stretch keeps only its highest and its last.
  std::vector<Level> levels;
};

class HeapLedger {
 public:
  struct Part {
    uint32_t event;
    uint64_t period;
  };

  // The batches are the whole recording.
  static Result<HeapLedger> read(std::span<const Batch> batches, const EventTable& table, HeapEvents events,
                                 HeapChoice choice);

  // Appends what a sample counts as.
  void list_parts(const OrderedRecord& record, uint64_t period, std::vector<Part>& parts) const;
  bool hides(uint32_t event) const { return choice_.hides_other_events && !events_.has(event); }
  const HeapEvents& events() const { return events_; }
  const HeapSummary& summary() const { return summary_; }

 private:
  HeapEvents events_;
  HeapChoice choice_;
  HeapSummary summary_;
  absl::flat_hash_map<uint64_t, std::array<uint64_t, 2>>
      held_;  // The bytes live and at the peak, by the record's position.
};

}  // namespace sonde::perfdata
