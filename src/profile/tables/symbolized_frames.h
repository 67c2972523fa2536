// Translates each distinct frame of the histograms, once, into what a profile shows of it.
#pragma once
#include "profile/tables/tables.h"

namespace sonde::profile {

// One line of a stack.
struct StackLine {
  uint32_t code = 0;  // In SymbolizedFrames::codes.
  Label label = 0;

  bool operator==(const StackLine&) const = default;
};

struct SymbolizedFrames {
  static constexpr uint32_t not_in_stack = UINT32_MAX;

  struct Numbers {
    uint32_t code = 0;                   // If the frame was sampled.
    uint32_t symbolized = not_in_stack;  // If it is in a stack.
  };

  const Numbers& operator[](resolve::FrameId frame) const { return by_frame[static_cast<size_t>(frame)]; }

  std::vector<Numbers> by_frame;
  RunList<uint32_t> codes;               // Each is a row's cells, of the keys that are about code.
  RunList<StackLine> symbolized_frames;  // Each is a frame's lines, the innermost inlined function first.
};

// Also fills in the profile's labels, its nameless files, and the cells of the keys that are about code.
SymbolizedFrames symbolize_frames(std::span<const Histogram> histograms, const Query& query,
                                  resolve::Recording& recording, Profile& profile);

}  // namespace sonde::profile
