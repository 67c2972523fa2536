// The frames that tallies hold, in the order in which they are cheapest to name.
#pragma once
#include "analysis/tally.h"

namespace sonde::analysis {

struct UsedFrame {
  resolve::FrameId frame{};
  bool is_sampled = false;
  bool is_in_stack = false;
};

// By file and address, so that the frames of one function come together. Calls `look_up` for each, on all workers.
std::vector<UsedFrame> list_used_frames(std::span<const Tally> tallies, const resolve::FrameTable& frames,
                                        WorkerPool& pool, const std::function<void(const UsedFrame&)>& look_up);

}  // namespace sonde::analysis
