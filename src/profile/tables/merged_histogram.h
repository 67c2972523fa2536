// The workers' histograms, merged. Entries are now in terms of what is shown, so those that look alike are one.
#pragma once
#include "profile/tables/symbolized_frames.h"

namespace sonde::profile {

struct MergedKey {
  uint32_t event;
  uint32_t context;  // In MergedHistogram::contexts.
  uint32_t stack;    // In its part's `stacks`.
  uint32_t code : 29;
  uint32_t mode : 3;  // A CpuMode, if a column asks for it.

  bool operator==(const MergedKey&) const = default;
  uint32_t hash() const {
    const auto [low, high] = std::bit_cast<std::array<uint64_t, 2>>(*this);
    return hash_words(low, high);
  }
};

struct MergedHistogram {
  // The workers join a part each. All entries with one sampled code are in one part.
  struct Part {
    GrowingArray<std::pair<MergedKey, Weight>> entries;
    RunList<uint32_t> stacks;  // Of symbolized frames, the innermost first.
  };
  struct EventTotal {
    Weight weight;  // What percentages are of.
    uint64_t samples = 0;

    void operator+=(const EventTotal& more) {
      weight += more.weight;
      samples += more.samples;
    }
  };

  SymbolizedFrames symbols;
  RunList<uint32_t> contexts;  // Each is a row's cells, of the keys that are not about code.
  std::vector<Part> parts;
  std::vector<EventTotal> totals;  // By event.
};

// Also fills in the profile's cells, labels and nameless files.
MergedHistogram merge_histograms(std::vector<Histogram> histograms, const Query& query, resolve::Recording& recording,
                                 Profile& profile);

}  // namespace sonde::profile
