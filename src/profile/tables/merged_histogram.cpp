#include "profile/tables/merged_histogram.h"

#include "profile/keys/cell_set.h"

namespace sonde::profile {
namespace {

// Each part goes through all entries to find its own, so more would gain little.
constexpr size_t max_parts = 8;

// Returns, for each context of each histogram in turn, its id in `contexts`.
std::vector<uint32_t> join_contexts(std::span<const Histogram> histograms, const Layout& layout, Profile& profile,
                                    RunList<uint32_t>& contexts) {
  std::vector<std::span<const uint64_t>> all;
  for (const Histogram& histogram : histograms) {
    for (uint32_t context = 0; context < histogram.contexts.size(); ++context)
      all.push_back(histogram.contexts[context]);
  }
  std::vector<std::vector<uint32_t>> cells;  // By key, then context.
  for (size_t key = 0; key < layout.keys.size(); ++key) {
    if (layout.keys[key].code) continue;
    std::vector<uint32_t>& indices = cells.emplace_back();
    CellSet set;
    for (const auto values : all) indices.push_back(set.add(values[cells.size()], layout.keys[key].describe));
    profile.cells[key] = set.finish(indices);
  }
  RunInterner<uint32_t> distinct;
  std::vector<uint32_t> ids(all.size()), run(cells.size());
  for (size_t context = 0; context < all.size(); ++context) {
    for (size_t key = 0; key < cells.size(); ++key) run[key] = cells[key][context];
    ids[context] = distinct.intern(run);
  }
  contexts = distinct.take_runs();
  return ids;
}

class alignas(64) PartJoiner {
 public:
  PartJoiner(const Query& query, const resolve::Recording& recording, const SymbolizedFrames& symbols)
      : totals(recording.metadata().events.size()),
        query_(query),
        frames_(recording.frames()),
        symbols_(symbols),
        splits_modes_(query.layout.has(Metric::kernel) || query.layout.has(Metric::user)) {}

  // Takes the entries that belong to the part `number` of `count`.
  void add(const Histogram& histogram, std::span<const uint32_t> contexts, size_t number, size_t count) {
    constexpr size_t group_size = 32;
    for (const auto& entry : histogram.weights.entries()) {
      if (uint64_t{hash_words(symbols_[entry.first.sampled].code, 0)} * count >> 32 != number) continue;
      group_.push_back(&entry);
      if (group_.size() == group_size) add_group(histogram, contexts);
    }
    add_group(histogram, contexts);
  }

  MergedHistogram::Part finish() { return {entries_.take_entries(), stacks_.take_runs()}; }

  std::vector<MergedHistogram::EventTotal> totals;

 private:
  using Entry = std::pair<Histogram::EntryKey, Weight>;

  void add_group(const Histogram& histogram, std::span<const uint32_t> contexts) {
    prefetch_stacks(histogram);
    pending_.clear();
    pending_stacks_.clear();
    for (const Entry* entry : group_) add_pending(entry->first, entry->second, histogram, contexts);
    group_.clear();
    const std::span<const uint32_t> stacks = stacks_.intern_all(pending_stacks_);
    for (size_t i = 0; i < pending_.size(); ++i) pending_[i].first.stack = stacks[i];
    entries_.add_all(pending_);
  }

  void prefetch_stacks(const Histogram& histogram) const {
    const RunList<resolve::FrameId>& stacks = histogram.stacks.runs();
    for (const Entry* entry : group_) {
      if (entry->first.callers != Histogram::no_stack) stacks.prefetch_bounds(entry->first.callers);
    }
    for (const Entry* entry : group_) {
      if (entry->first.callers != Histogram::no_stack) stacks.prefetch_items(entry->first.callers);
    }
  }

  void add_pending(const Histogram::EntryKey& key, const Weight& weight, const Histogram& histogram,
                   std::span<const uint32_t> contexts) {
    const auto event = static_cast<uint32_t>(histogram.contexts[key.context][0]);
    const bool is_wanted = !query_.filter.selects_frames() || query_.filter.accepts(key.sampled, frames_);
    if (is_wanted || !query_.relative) totals[event].weight += weight;
    if (!is_wanted) return;
    if (query_.relative) totals[event].samples += weight.samples;

    if (key.callers != Histogram::no_stack) {
      pending_stacks_.add_item(symbols_[key.innermost].symbolized);
      for (const resolve::FrameId frame : histogram.stacks[key.callers])
        pending_stacks_.add_item(symbols_[frame].symbolized);
    }
    pending_stacks_.end_run();
    const perfdata::CpuMode mode = splits_modes_ ? frames_[key.sampled].mode : perfdata::CpuMode::unknown;
    pending_.emplace_back(
        MergedKey{event, contexts[key.context], 0, symbols_[key.sampled].code, static_cast<uint32_t>(mode)}, weight);
  }

  const Query& query_;
  const resolve::FrameTable& frames_;
  const SymbolizedFrames& symbols_;
  bool splits_modes_;
  DenseMap<MergedKey, Weight> entries_;
  RunInterner<uint32_t> stacks_;
  std::vector<const Entry*> group_;
  std::vector<std::pair<MergedKey, Weight>> pending_;  // The group's entries, without their stacks.
  RunList<uint32_t> pending_stacks_;
};

}  // namespace

MergedHistogram merge_histograms(std::vector<Histogram> histograms, const Query& query, resolve::Recording& recording,
                                 Profile& profile) {
  MergedHistogram merged{.totals = std::vector<MergedHistogram::EventTotal>(recording.metadata().events.size())};
  const std::vector<uint32_t> context_ids = join_contexts(histograms, query.layout, profile, merged.contexts);
  merged.symbols = symbolize_frames(histograms, query, recording, profile);

  std::vector<PartJoiner> joiners(std::min(recording.worker_count(), max_parts),
                                  PartJoiner(query, recording, merged.symbols));
  for (std::span<const uint32_t> contexts = context_ids; !histograms.empty(); histograms.pop_back()) {
    const Histogram& histogram = histograms.back();
    recording.pool().for_each(joiners.size(), [&](size_t part, size_t) {
      joiners[part].add(histogram, contexts.last(histogram.contexts.size()), part, joiners.size());
    });
    contexts = contexts.first(contexts.size() - histogram.contexts.size());
    for (size_t event = 0; event < merged.totals.size() && !query.relative; ++event)
      merged.totals[event] += {histogram.events[event].filtered_out, histogram.events[event].samples};
  }
  for (PartJoiner& joiner : joiners) {
    merged.parts.push_back(joiner.finish());
    for (size_t event = 0; event < merged.totals.size(); ++event) merged.totals[event] += joiner.totals[event];
  }
  return merged;
}

}  // namespace sonde::profile
