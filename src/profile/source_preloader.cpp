#include "profile/source_preloader.h"

namespace sonde::profile {

std::jthread preload_sources(std::span<const Histogram> histograms, const Query& query,
                             const resolve::FrameTable& frames) {
  bool of_sampled = false, of_stacks = query.graphs && query.inlines;
  for (const SortKey& key : query.layout.keys) {
    of_sampled |= key.code && key.code->needs_source;
    of_stacks |= key.code && key.code->needs_function && query.inlines;
  }

  std::vector<resolve::FrameId> wanted;
  std::vector<bool> is_seen(frames.size());
  const auto want = [&](resolve::FrameId frame) {
    if (is_seen[static_cast<size_t>(frame)]) return;
    is_seen[static_cast<size_t>(frame)] = true;
    // Opening a file, and naming any other kind of code, reads what the next batch changes.
    const resolve::Dso* dso = frames[frame].dso;
    if (dso && dso->kind() == resolve::Dso::Kind::file && dso->image()) wanted.push_back(frame);
  };
  for (const Histogram& histogram : histograms) {
    if (of_stacks) std::ranges::for_each(histogram.stacks.runs().items(), want);
    for (const auto& [key, weight] : histogram.weights.entries()) {
      if (of_sampled) want(key.sampled);
      if (of_stacks && key.callers != Histogram::no_stack) want(key.innermost);
    }
  }
  if (wanted.empty()) return {};
  return std::jthread([&frames, wanted = std::move(wanted)](const std::stop_token& stop) {
    for (auto frame = wanted.begin(); frame != wanted.end() && !stop.stop_requested(); ++frame) frames.sites(*frame);
  });
}

}  // namespace sonde::profile
