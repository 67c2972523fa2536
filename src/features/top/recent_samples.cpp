#include "features/top/recent_samples.h"

#include <cmath>

namespace sonde::features {

double RecentSamples::share_at(size_t age) {
  constexpr double decay = 7.0 / 8;
  const double last = std::pow(decay, max_intervals);
  return age == 0 ? 1 : std::max(0.0, (std::pow(decay, age) - last) / (1 - last));
}

void RecentSamples::keep_only(size_t intervals) {
  while (intervals_.size() > intervals) intervals_.pop_back();
}

std::vector<profile::SharedCounts> RecentSamples::parts() const {
  std::vector<profile::SharedCounts> parts;
  for (size_t age = 0; age < intervals_.size(); ++age) {
    for (const profile::SampleCounts& counts : intervals_[age]) parts.push_back({&counts, share_at(age)});
  }
  return parts;
}

absl::flat_hash_set<const resolve::Dso*> RecentSamples::compact_frames(resolve::Recording& recording) {
  std::vector<resolve::FrameKey> old(recording.frames().size());
  for (uint32_t id = 0; id < old.size(); ++id) old[id] = recording.frames()[resolve::FrameId{id}];
  recording.forget_frames();

  absl::flat_hash_set<const resolve::Dso*> dsos;
  std::vector<std::optional<resolve::FrameId>> renumbered(old.size());
  const auto renumber = [&](resolve::FrameId frame) {
    const auto index = static_cast<size_t>(frame);
    if (!renumbered[index]) {
      renumbered[index] = recording.frames().intern(old[index]);
      dsos.insert(old[index].dso);
    }
    return *renumbered[index];
  };
  for (std::vector<profile::SampleCounts>& interval : intervals_) {
    for (profile::SampleCounts& counts : interval) {
      counts.renumber_frames(renumber);
      counts.list_dsos_of_cells(dsos);
    }
  }
  return dsos;
}

}  // namespace sonde::features
