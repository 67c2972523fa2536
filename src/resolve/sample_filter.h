// Which samples a reading command is to use.
#pragma once
#include <functional>

#include "perfdata/features.h"
#include "resolve/resolver.h"

namespace sonde::resolve {

// As typed. An empty list lets all through.
struct FilterOptions {
  std::vector<std::string> comms, dsos, symbols, pids, tids;
  std::string cpus;
  std::string times;
};

class SampleFilter {
 public:
  static Result<SampleFilter> make(const FilterOptions& options, const perfdata::Metadata& metadata);

  bool accepts_all() const { return times_.empty() && cpus_.empty() && !selects_threads() && !selects_frames(); }

  // By time and CPU. Other samples are as if they had not been recorded.
  bool in_scope(const perfdata::Origin& origin) const {
    return (times_.empty() || has_time(origin.time)) && has_cpu(origin.cpu);
  }
  bool has_time(uint64_t time) const;
  perfdata::TimeSpan whole_span() const {
    return times_.empty() ? perfdata::TimeSpan{0, UINT64_MAX}
                          : perfdata::TimeSpan{times_.front().first, times_.back().last};
  }
  // Calls `visit(const Sample&)` if the sample is in scope. A wait is cut to each span of time that it reaches into,
  // and a block that is held in the span may have been allocated before it.
  template <typename Visit>
  void for_part_in_scope(uint32_t event, const perfdata::Sample& sample, Visit&& visit) const {
    if (event == cut_event_) [[unlikely]]
      return cut_wait(sample, std::ref(visit));
    if (in_scope(sample) || (event - first_held_event_ < 2 && has_cpu(sample.cpu))) visit(sample);
  }

  bool selects_threads() const { return !comms_.empty() || !pids_.empty() || !tids_.empty(); }
  bool accepts(const Thread& thread) const;

  // Slow enough to be worth asking once for each frame.
  bool selects_frames() const { return !dsos_.empty() || !symbols_.empty(); }
  bool accepts(FrameId frame, const FrameTable& frames) const;
  bool accepts(const Dso* dso) const;
  bool accepts(const Function* function, FileOffset offset) const;

  const std::vector<std::string>& comms() const { return comms_; }
  const std::vector<std::string>& dsos() const { return dsos_; }
  const std::vector<std::string>& symbols() const { return symbols_; }

 private:
  bool has_cpu(uint32_t cpu) const { return cpus_.empty() || (cpu < cpus_.size() && cpus_[cpu]); }
  void cut_wait(const perfdata::Sample& wait, const std::function<void(const perfdata::Sample&)>& visit) const;

  std::vector<std::string> comms_, dsos_, symbols_;  // Sorted.
  std::vector<int64_t> pids_, tids_;
  std::vector<bool> cpus_;
  std::vector<perfdata::TimeSpan> times_;  // In order, and apart.
  bool has_slices_ = false;          // A span then lasts through its last nanosecond, up to the start of the next.
  uint32_t cut_event_ = UINT32_MAX;  // That of the waits, under --time.
  uint32_t first_held_event_ = UINT32_MAX - 2;  // That of live blocks, which that of the peak follows.
};

// The spans of --time: "START,STOP" in seconds, several of those with spaces between, "10%/2", or "0%-10%".
// Percentages are of `whole`.
Result<std::vector<perfdata::TimeSpan>> parse_time_spans(std::string_view text,
                                                         std::optional<perfdata::TimeSpan> whole);

}  // namespace sonde::resolve
