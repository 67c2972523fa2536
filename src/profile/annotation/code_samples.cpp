#include "profile/annotation/code_samples.h"

#include <absl/container/flat_hash_map.h>

namespace sonde::profile {

void CodeSamples::add(const Histogram& histogram) {
  for (const auto& [key, weight] : histogram.weights.entries())
    counts_[{key.sampled, static_cast<uint32_t>(histogram.contexts[key.context].front())}] += weight;
}

std::vector<Weight> CodeSamples::totals(size_t event_count) const {
  std::vector<Weight> sums(event_count);
  for (const auto& [key, hits] : counts_.entries()) {
    if (key.event < event_count) sums[key.event] += hits;
  }
  return sums;
}

std::vector<SampledOffset> CodeSamples::places_in(const resolve::Function& function,
                                                  const resolve::FrameTable& frames) const {
  const resolve::Function::Identity& wanted = function.identity();
  std::vector<SampledOffset> places;
  for (const auto& [key, hits] : counts_.entries()) {
    const resolve::FrameKey& place = frames[key.frame];
    if (place.dso != wanted.dso || place.offset - wanted.offset >= wanted.size) continue;
    places.push_back({place.offset - wanted.offset, key.event, hits});
  }
  return places;
}

std::vector<MissingSymbols> CodeSamples::missing_symbols(const resolve::FrameTable& frames,
                                                         const DsoTest& is_wanted) const {
  MissingSymbolCount count;
  for (const auto& [key, hits] : counts_.entries()) {
    if (const resolve::Dso* dso = frames[key.frame].dso; dso && is_wanted(*dso))
      count.add(key.frame, hits.samples, frames);
  }
  return count.shares();
}

std::vector<SampledFunction> CodeSamples::functions(const resolve::FrameTable& frames, const DsoTest& is_wanted) const {
  std::vector<SampledFunction> found;
  absl::flat_hash_map<const resolve::Function*, size_t> numbers;
  for (const auto& [key, hits] : counts_.entries()) {
    const resolve::FrameKey& place = frames[key.frame];
    const resolve::Function* function = place.dso && is_wanted(*place.dso) ? frames.function(key.frame) : nullptr;
    if (!function) continue;
    const auto [number, is_new] = numbers.try_emplace(function, found.size());
    if (is_new) found.push_back({function});
    found[number->second].places.push_back({place.offset - function->identity().offset, key.event, hits});
  }
  return found;
}

}  // namespace sonde::profile
