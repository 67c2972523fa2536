// Looks up the source of the first samples while the rest are still being counted. Inflating and reading a file's debug
// info is the work of one thread, for which all others would else wait at the end.
#pragma once
#include <thread>

#include "profile/histogram.h"

namespace sonde::profile {

// Call it between two batches. The frame table keeps the answers, and the thread ends early when it is destroyed.
std::jthread preload_sources(std::span<const Histogram> histograms, const Query& query,
                             const resolve::FrameTable& frames);

}  // namespace sonde::profile
