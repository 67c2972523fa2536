// Which samples a reading command is to use.
#pragma once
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
    return (times_.empty() || has_time(origin.time)) &&
           (cpus_.empty() || (origin.cpu < cpus_.size() && cpus_[origin.cpu]));
  }
  bool has_time(uint64_t time) const;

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
  std::vector<std::string> comms_, dsos_, symbols_;  // Sorted.
  std::vector<int64_t> pids_, tids_;
  std::vector<bool> cpus_;
  std::vector<perfdata::TimeSpan> times_;
};

// The spans of --time: "START,STOP" in seconds, several of those with spaces between, "10%/2", or "0%-10%".
// Percentages are of `whole`.
Result<std::vector<perfdata::TimeSpan>> parse_time_spans(std::string_view text,
                                                         std::optional<perfdata::TimeSpan> whole);

}  // namespace sonde::resolve
