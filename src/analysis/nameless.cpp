#include "analysis/nameless.h"

namespace sonde::analysis {

std::vector<NamelessDso> find_nameless(std::span<const Tally> tallies, const resolve::FrameTable& frames) {
  absl::flat_hash_map<const resolve::Dso*, uint64_t> samples;
  uint64_t total = 0;
  for (const Tally& tally : tallies) {
    for (const auto& [kind, weight] : tally.kinds.entries()) {
      total += weight.samples;
      const resolve::Function* function = frames.function(kind.sampled);
      if (frames[kind.sampled].dso && !(function && function->has_name()))
        samples[frames[kind.sampled].dso] += weight.samples;
    }
  }
  return rank_nameless(samples, total);
}

std::vector<NamelessDso> rank_nameless(const absl::flat_hash_map<const resolve::Dso*, uint64_t>& samples,
                                       uint64_t total) {
  std::vector<NamelessDso> nameless;
  nameless.reserve(samples.size());
  for (const auto& [dso, count] : samples)
    nameless.push_back({dso, static_cast<double>(count) / static_cast<double>(total)});
  std::ranges::sort(nameless, {}, [](const NamelessDso& entry) {
    return std::pair(-entry.share, std::string_view(entry.dso->path()));
  });
  return nameless;
}

}  // namespace sonde::analysis
