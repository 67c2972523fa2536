// The samples of the last few intervals of a live stream, of which the older count for less.
#pragma once
#include <deque>

#include "profile/tables/snapshot.h"

namespace sonde::features {

class RecentSamples {
 public:
  // An interval counts about 7/8 of the one after it, as in perf, but nothing once it is this old. So the memory is
  // bounded, and every row of a process that has ended goes, however hot it was.
  static constexpr size_t max_intervals = 16;
  static double share_at(size_t age);

  // The counts of all workers.
  void add_interval(std::vector<profile::SampleCounts> counts) { intervals_.push_front(std::move(counts)); }
  void keep_only(size_t intervals);
  std::vector<profile::SharedCounts> parts() const;

  // Makes the recording drop the frames that no interval has. Returns the Dsos that the intervals refer to.
  absl::flat_hash_set<const resolve::Dso*> compact_frames(resolve::Recording& recording);

 private:
  std::deque<std::vector<profile::SampleCounts>> intervals_;  // The latest first.
};

}  // namespace sonde::features
