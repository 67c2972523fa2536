// Finds the files whose missing symbols show in a profile.
#pragma once
#include "profile/histogram.h"

namespace sonde::profile {

struct MissingSymbols {
  const resolve::Dso* dso;
  double share;  // Of all samples, those that landed in its code without symbols.
};

class MissingSymbolCount {
 public:
  void add(resolve::FrameId sampled, uint64_t samples, const resolve::FrameTable& frames);
  std::vector<MissingSymbols> shares() const;  // The largest first.

 private:
  absl::flat_hash_map<const resolve::Dso*, uint64_t> samples_;
  uint64_t total_ = 0;
};

std::vector<MissingSymbols> find_missing_symbols(std::span<const Histogram> histograms,
                                                 const resolve::FrameTable& frames);

}  // namespace sonde::profile
