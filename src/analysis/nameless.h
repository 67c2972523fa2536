// Finds the files whose missing symbols show in a profile.
#pragma once
#include "analysis/tally.h"

namespace sonde::analysis {

class NamelessCount {
 public:
  void add(resolve::FrameId sampled, uint64_t samples, const resolve::FrameTable& frames);
  std::vector<NamelessDso> shares() const;  // The largest first.

 private:
  absl::flat_hash_map<const resolve::Dso*, uint64_t> samples_;
  uint64_t total_ = 0;
};

std::vector<NamelessDso> find_nameless(std::span<const Tally> tallies, const resolve::FrameTable& frames);
// The same, from the number of nameless samples in each file.
std::vector<NamelessDso> rank_nameless(const absl::flat_hash_map<const resolve::Dso*, uint64_t>& samples,
                                       uint64_t total);

}  // namespace sonde::analysis
