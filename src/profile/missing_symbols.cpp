#include "profile/missing_symbols.h"

namespace sonde::profile {

void MissingSymbolCount::add(resolve::FrameId sampled, uint64_t samples, const resolve::FrameTable& frames) {
  total_ += samples;
  const resolve::Function* function = frames.function(sampled);
  if (frames[sampled].dso && !(function && function->has_name())) samples_[frames[sampled].dso] += samples;
}

std::vector<MissingSymbols> MissingSymbolCount::shares() const {
  std::vector<MissingSymbols> missing_symbols;
  missing_symbols.reserve(samples_.size());
  for (const auto& [dso, count] : samples_)
    missing_symbols.push_back({dso, static_cast<double>(count) / static_cast<double>(total_)});
  std::ranges::sort(missing_symbols, {}, [](const MissingSymbols& entry) {
    return std::pair(-entry.share, std::string_view(entry.dso->path()));
  });
  return missing_symbols;
}

std::vector<MissingSymbols> find_missing_symbols(std::span<const Histogram> histograms,
                                                 const resolve::FrameTable& frames) {
  MissingSymbolCount count;
  for (const Histogram& histogram : histograms) {
    constexpr size_t ahead = 8;
    const auto& entries = histogram.weights.entries();
    for (size_t i = 0; i < entries.size(); ++i) {
      if (i + 2 * ahead < entries.size()) {
        frames.prefetch(entries[i + 2 * ahead].first.sampled);
        prefetch(frames.function(entries[i + ahead].first.sampled));
      }
      count.add(entries[i].first.sampled, entries[i].second.samples, frames);
    }
  }
  return count.shares();
}

}  // namespace sonde::profile
