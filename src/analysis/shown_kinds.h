// The workers' tallies, joined. Kinds of sample are now in terms of what is shown, so those that look alike are one.
#pragma once
#include "analysis/frame_steps.h"

namespace sonde::analysis {

struct ShownKind {
  uint32_t event;
  uint32_t context;  // In ShownKinds::contexts.
  uint32_t stack;    // In its part's `stacks`.
  uint32_t code : 29;
  uint32_t mode : 3;  // A CpuMode, if a column asks for it.

  bool operator==(const ShownKind&) const = default;
  uint32_t hash() const {
    const auto [low, high] = std::bit_cast<std::array<uint64_t, 2>>(*this);
    return hash_words(low, high);
  }
};

struct ShownKinds {
  // The workers join a part each. All kinds with one sampled code are in one part.
  struct Part {
    std::vector<std::pair<ShownKind, Weight>> kinds;
    RunList<uint32_t> stacks;  // Of looks, the innermost first.
  };
  struct EventTotal {
    Weight weight;  // What percentages are of.
    uint64_t samples = 0;

    void operator+=(const EventTotal& more) {
      weight += more.weight;
      samples += more.samples;
    }
  };

  FrameSteps steps;
  RunList<uint32_t> contexts;  // Each is a row's cells, of the keys that are not about code.
  std::vector<Part> parts;
  std::vector<EventTotal> totals;  // By event.
};

// Also fills in the profile's cells, labels and nameless files.
ShownKinds join_tallies(std::vector<Tally> tallies, const Query& query, resolve::Recording& recording,
                        Profile& profile);

}  // namespace sonde::analysis
