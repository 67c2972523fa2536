#include "analysis/nameless.h"

namespace sonde::analysis {

void NamelessCount::add(resolve::FrameId sampled, uint64_t samples, const resolve::FrameTable& frames) {
  total_ += samples;
  const resolve::Function* function = frames.function(sampled);
  if (frames[sampled].dso && !(function && function->has_name())) samples_[frames[sampled].dso] += samples;
}

std::vector<NamelessDso> NamelessCount::shares() const { return rank_nameless(samples_, total_); }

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

std::vector<NamelessDso> find_nameless(std::span<const Tally> tallies, const resolve::FrameTable& frames) {
  NamelessCount count;
  for (const Tally& tally : tallies) {
    for (const auto& [kind, weight] : tally.kinds.entries()) count.add(kind.sampled, weight.samples, frames);
  }
  return count.shares();
}

}  // namespace sonde::analysis
