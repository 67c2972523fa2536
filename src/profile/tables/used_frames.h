// The frames that histograms hold, in the order in which they are cheapest to name.
#pragma once
#include "profile/histogram.h"

namespace sonde::profile {

struct UsedFrame {
  resolve::FrameId frame{};
  bool is_sampled = false;
  bool is_in_stack = false;
};

// By file and address, so that the frames of one function come together. Calls `look_up` for each, on all workers.
std::vector<UsedFrame> list_used_frames(std::span<const Histogram> histograms, const resolve::FrameTable& frames,
                                        WorkerPool& pool, const std::function<void(const UsedFrame&)>& look_up);

}  // namespace sonde::profile
