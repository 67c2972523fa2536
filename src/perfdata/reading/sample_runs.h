// Stretches of a recording that hold nothing but samples. Finding them is the one step of reading that more cores do
// not shorten, so an index keeps them for the next reading.
#pragma once
#include <memory>
#include <vector>

#include "base/tables/index.h"
#include "perfdata/event_table.h"

namespace sonde::perfdata {

// Samples of known events that lie side by side. Their times never go down, or are all 0.
struct SampleRun {
  // Ordered windows read a run that straddles their edge more than once, so runs end soon after this.
  static constexpr uint32_t usual_size = 16 << 10;

  uint64_t offset = 0;
  uint64_t first_time = 0;
  uint64_t last_time = 0;
  uint32_t size = 0;
  uint32_t samples = 0;
};

// Of one file, whose records the caller walks from the front.
class SampleRuns {
 public:
  // `index` may be null. Each sample of a run is added to `samples_by_event`, at the latest when its run is returned.
  SampleRuns(const EventTable& events, std::unique_ptr<const Index> index, std::vector<uint64_t>& samples_by_event);

  // The run that starts there, if an earlier reading kept it. Its bytes then need not be read.
  std::optional<SampleRun> recall(uint64_t offset);
  // The run at the start of `bytes`, which lie at `offset`.
  std::optional<SampleRun> find(ByteSpan bytes, uint64_t offset);
  void finish() { keep_found(); }  // After the last record.

 private:
  struct EventCount {
    uint32_t event;
    uint32_t samples;
  };

  void load_table();
  void note(const SampleRun& run);
  void keep_found();

  const EventTable& events_;
  std::unique_ptr<const Index> index_;
  std::vector<uint64_t>& samples_by_event_;
  std::vector<EventCount> counts_;  // Of the run last found.

  // A table has the next runs after the offset that is its number, and then their samples by event.
  uint64_t table_number_ = 0;
  std::span<const SampleRun> recalled_;  // Those still to come.
  std::vector<SampleRun> found_;
  std::vector<uint64_t> found_by_event_;
};

}  // namespace sonde::perfdata
