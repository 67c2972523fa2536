#include "features/view/sample_timeline.h"

#include <cmath>

namespace sonde::features {

SampleTimeline::SampleTimeline(const profile::StackProfile& profile, std::span<const uint32_t> nodes,
                               const profile::CountRows& rows)
    : profile_(profile), rows_(rows), sample_rows_(profile.samples.size()), longest_waits_(profile.samples.size()) {
  for (uint32_t thread = 0; thread < profile.samples.size(); ++thread) {
    sample_rows_[thread].reserve(profile.samples[thread].size());
    for (const profile::TimedSample& sample : profile.samples[thread]) {
      sample_rows_[thread].push_back(rows.find(nodes[sample.node], thread, sample.event));
      if (profile.events[sample.event].is_waiting)
        longest_waits_[thread] = std::max(longest_waits_[thread], sample.period);
    }
  }
}

std::vector<profile::Weight> SampleTimeline::weights_in(ViewedSpan span) const {
  std::vector<profile::Weight> weights(rows_.all().size());
  for (uint32_t thread = 0; thread < sample_rows_.size(); ++thread)
    for_each_in(span, thread,
                [&](const profile::TimedSample&, uint32_t row, uint64_t period) { weights[row] += {period, 1}; });
  return weights;
}

Track SampleTimeline::track(std::span<const uint32_t> threads, const TrackQuery& query) const {
  Track track{std::vector<Track::Bar>(query.width), std::vector<Track::Mark>()};
  const auto width = static_cast<double>(query.width);
  const double bars_per_time = width / static_cast<double>(query.window.to - query.window.from);
  const auto add = [&](const profile::TimedSample& sample, uint32_t row, uint64_t period) {
    const double amount = query.measure.rates[sample.event].of(1, period);
    if (amount == 0) return;
    const uint64_t time = sample.time - profile_.timeline.first;
    if (track.marks && track.marks->size() == query.width) track.marks.reset();
    if (track.marks) track.marks->push_back({time, sample.period, row});

    // An amount of time is spread over as much of the track, so that narrow bars do not flicker.
    const double start = static_cast<double>(std::max(time, query.window.from) - query.window.from) * bars_per_time;
    const double length = query.measure.unit == profile::StackUnit::nanoseconds ? amount * bars_per_time : 0;
    const double end = std::min(start + length, width);
    for (auto bar = static_cast<size_t>(std::min(start, width - 1));; ++bar) {
      const auto left = static_cast<double>(bar);
      const double part = length == 0 ? amount : (std::min(end, left + 1) - std::max(start, left)) / bars_per_time;
      (profile_.events[sample.event].is_waiting ? track.bars[bar].waiting : track.bars[bar].running) += part;
      if (!query.lit_rows.empty() && query.lit_rows[row]) track.bars[bar].lit += part;
      if (left + 1 >= end) break;
    }
  };
  for (const uint32_t thread : threads) for_each_in(query.window, thread, add);
  return track;
}

}  // namespace sonde::features
