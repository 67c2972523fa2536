// Finds the files whose missing symbols show in a profile.
#pragma once
#include "analysis/tally.h"

namespace sonde::analysis {

// The largest share first.
std::vector<NamelessDso> find_nameless(std::span<const Tally> tallies, const resolve::FrameTable& frames);
// The same, from the number of nameless samples in each file.
std::vector<NamelessDso> rank_nameless(const absl::flat_hash_map<const resolve::Dso*, uint64_t>& samples,
                                       uint64_t total);

}  // namespace sonde::analysis
