// Translates each distinct frame of the histograms, once, into what a profile shows of it.
#pragma once
#include "profile/histogram.h"

namespace sonde::profile {

// One line of a stack.
struct Step {
  uint32_t code = 0;  // In SymbolizedFrames::codes.
  Label label = 0;

  bool operator==(const Step&) const = default;
};

struct SymbolizedFrames {
  static constexpr uint32_t no_look = UINT32_MAX;

  struct Shown {
    uint32_t code = 0;        // If the frame was sampled.
    uint32_t look = no_look;  // If it is in a stack.
  };

  const Shown& operator[](resolve::FrameId frame) const { return by_frame[static_cast<size_t>(frame)]; }

  std::vector<Shown> by_frame;
  RunList<uint32_t> codes;  // Each is a row's cells, of the keys that are about code.
  RunList<Step> looks;      // Each is a frame's lines, the innermost inlined function first.
};

// Also fills in the profile's labels, its nameless files, and the cells of the keys that are about code.
SymbolizedFrames symbolize_frames(std::span<const Histogram> histograms, const Query& query,
                                  resolve::Recording& recording, Profile& profile);

}  // namespace sonde::profile
