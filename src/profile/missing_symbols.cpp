#include "profile/missing_symbols.h"

namespace sonde::profile {

void MissingSymbolCount::add(resolve::FrameId sampled, uint64_t samples, const resolve::FrameTable& frames) {
  total_ += samples;
  const resolve::Function* function = frames.function(sampled);
  if (frames[sampled].dso && !(function && function->has_name())) samples_[frames[sampled].dso] += samples;
}

std::vector<MissingSymbols> MissingSymbolCount::shares() const { return rank_missing_symbols(samples_, total_); }

std::vector<MissingSymbols> rank_missing_symbols(const absl::flat_hash_map<const resolve::Dso*, uint64_t>& samples,
                                                 uint64_t total) {
  std::vector<MissingSymbols> missing_symbols;
  missing_symbols.reserve(samples.size());
  for (const auto& [dso, count] : samples)
    missing_symbols.push_back({dso, static_cast<double>(count) / static_cast<double>(total)});
  std::ranges::sort(missing_symbols, {}, [](const MissingSymbols& entry) {
    return std::pair(-entry.share, std::string_view(entry.dso->path()));
  });
  return missing_symbols;
}

std::vector<MissingSymbols> find_missing_symbols(std::span<const Histogram> histograms,
                                                 const resolve::FrameTable& frames) {
  MissingSymbolCount count;
  for (const Histogram& histogram : histograms) {
    for (const auto& [kind, weight] : histogram.kinds.entries()) count.add(kind.sampled, weight.samples, frames);
  }
  return count.shares();
}

}  // namespace sonde::profile
