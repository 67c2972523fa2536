// The samples of a profile by time, for the page's ranges and tracks. sources/embedded_source.js does the same for a
// page that stands alone.
#pragma once
#include "profile/histogram.h"
#include "profile/stacks/count_rows.h"
#include "profile/stacks/stack_measure.h"

namespace sonde::features {

// In nanoseconds from the first sample, and without its end.
struct ViewedSpan {
  uint64_t from = 0;
  uint64_t to = 0;
};

struct TrackQuery {
  ViewedSpan window;
  size_t width = 0;  // In bars.
  const profile::StackMeasure& measure;
  std::vector<bool> lit_rows;  // Those whose stacks have a function that is looked for.
};

struct Track {
  struct Bar {
    double running = 0, waiting = 0, lit = 0;
  };
  struct Mark {
    uint64_t time, period;
    uint32_t row;
  };
  std::vector<Bar> bars;
  std::optional<std::vector<Mark>> marks;  // Each sample, if they are no more than the bars.
};

class SampleTimeline {
 public:
  // `nodes` turns those of the profile into those of the rows. The profile and the rows must outlive this.
  SampleTimeline(const profile::StackProfile& profile, std::span<const uint32_t> nodes, const profile::CountRows& rows);

  // Calls `visit(sample, row, period)` for the thread's samples in the span. A wait counts with the part that lies in
  // it.
  template <typename Visit>
  void for_each_in(ViewedSpan span, uint32_t thread, Visit&& visit) const {
    const uint64_t first = profile_.timeline.first, from = first + span.from, to = first + span.to;
    const std::vector<profile::TimedSample>& samples = profile_.samples[thread];
    const uint64_t earliest = from - std::min(span.from, longest_waits_[thread]);
    size_t index = std::ranges::lower_bound(samples, earliest, {}, &profile::TimedSample::time) - samples.begin();
    for (; index < samples.size() && samples[index].time < to; ++index) {
      const profile::TimedSample& sample = samples[index];
      if (!profile_.events[sample.event].is_waiting) {
        if (sample.time >= from) visit(sample, sample_rows_[thread][index], sample.period);
      } else if (const uint64_t end = sample.time + sample.period; end > from) {
        visit(sample, sample_rows_[thread][index], std::min(end, to) - std::max(sample.time, from));
      }
    }
  }

  std::vector<profile::Weight> weights_in(ViewedSpan span) const;  // By row.
  Track track(std::span<const uint32_t> threads, const TrackQuery& query) const;

 private:
  const profile::StackProfile& profile_;
  const profile::CountRows& rows_;
  std::vector<std::vector<uint32_t>> sample_rows_;  // By thread, as the samples are.
  std::vector<uint64_t> longest_waits_;
};

}  // namespace sonde::features
