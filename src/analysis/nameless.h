// Finds the files whose missing symbols show in a profile.
#pragma once
#include "analysis/tally.h"

namespace sonde::analysis {

// The largest share first.
std::vector<NamelessDso> find_nameless(std::span<const Tally> tallies, const resolve::FrameTable& frames);

}  // namespace sonde::analysis
