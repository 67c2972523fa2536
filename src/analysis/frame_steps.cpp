#include "analysis/frame_steps.h"

#include <fmt/format.h>

#include "analysis/nameless.h"

namespace sonde::analysis {

FrameSteps::FrameSteps(std::span<const Tally> tallies, const Query& query, resolve::Recording& recording,
                       Profile& profile)
    : query_(query), frames_(recording.frames()), needs_function_(query.graphs), uses_(frames_.size()) {
  for (const SortKey& key : query.layout.keys) {
    if (!key.code) continue;
    keys_.push_back(&key - query.layout.keys.data());
    aspects_.push_back(&*key.code);
    needs_function_ |= key.code->needs_function;
    needs_source_ |= key.code->needs_source;
  }
  stacks_need_source_ = needs_source_ || (query.graphs && query.graph_label.needs_source);

  const std::vector<resolve::FrameId> used = list_used(tallies);
  if (needs_function_) {
    look_up(used, recording.pool());
    profile.nameless = find_nameless(tallies, frames_);
  }
  Collection collection{std::vector<CellSet>(aspects_.size() + 1)};
  for (const resolve::FrameId frame : used) collect(frame, collection);
  settle(collection, profile, recording.pool());
  if (query.branch_history && query.graphs) note_branch_outcomes(tallies, profile.labels);
}

// Frames of one function come together, as they share tables. The kernel's, which may still be loading, come last.
std::vector<resolve::FrameId> FrameSteps::list_used(std::span<const Tally> tallies) {
  for (const Tally& tally : tallies) {
    for (const auto& [kind, weight] : tally.kinds.entries()) {
      of(kind.sampled).is_sampled = true;
      if (kind.callers != Tally::no_stack) of(kind.innermost).is_in_stack = true;
    }
    for (uint32_t stack = 0; stack < tally.stacks.size(); ++stack) {
      for (const resolve::FrameId frame : tally.stacks[stack]) of(frame).is_in_stack = true;
    }
  }
  std::vector<resolve::FrameId> used;
  std::map<std::pair<bool, const resolve::Dso*>, std::vector<std::pair<FileOffset, resolve::FrameId>>> by_dso;
  for (uint32_t index = 0; index < uses_.size(); ++index) {
    if (!uses_[index].is_sampled && !uses_[index].is_in_stack) continue;
    const resolve::FrameKey& key = frames_[resolve::FrameId{index}];
    if (key.dso) {
      by_dso[{key.dso->in_kernel(), key.dso}].emplace_back(key.offset, resolve::FrameId{index});
    } else {
      used.push_back(resolve::FrameId{index});
    }
  }
  for (auto& [dso, frames] : by_dso) {
    std::ranges::sort(frames, {}, &std::pair<FileOffset, resolve::FrameId>::first);
    for (const auto& [offset, frame] : frames) used.push_back(frame);
  }
  return used;
}

// The slow part, done here on all workers; the frame table keeps the answers.
void FrameSteps::look_up(std::span<const resolve::FrameId> used, WorkerPool& pool) const {
  const auto look_up_one = [&](resolve::FrameId frame) {
    place_of(frame, frames_, true, needs_source_ || (of(frame).is_in_stack && (query_.inlines || stacks_need_source_)));
  };
  std::vector<resolve::FrameId> one_of_each_dso;
  std::ranges::unique_copy(used, std::back_inserter(one_of_each_dso), {},
                           [&](auto frame) { return frames_[frame].dso; });
  pool.for_each(one_of_each_dso.size(), [&](size_t i, size_t) { look_up_one(one_of_each_dso[i]); });
  pool.for_each_of(used.size(), [&](size_t i) { look_up_one(used[i]); });
}

void FrameSteps::collect(resolve::FrameId frame, Collection& collection) {
  const auto add_step = [&](const Place& place, bool is_in_stack) {
    const bool is_named = place.site.function && place.site.function->has_name();
    if (is_in_stack && query_.hide_unresolved && needs_function_ && !is_named) return;
    for (size_t i = 0; i < aspects_.size(); ++i)
      collection.numbers.push_back(collection.sets[i].add(place, *aspects_[i]));
    steps_.push_back(
        {.label = is_in_stack && query_.graphs ? collection.sets.back().add(place, query_.graph_label) : 0});
  };
  Use& use = of(frame);
  use.first = steps_.size();
  if (use.is_sampled) add_step(place_of(frame, frames_, needs_function_, needs_source_), false);
  if (!use.is_in_stack) return;
  if (query_.inlines && needs_function_) {
    for (const resolve::Site& site : frames_.sites(frame)) add_step({&frames_[frame], site}, true);
  } else {
    add_step(place_of(frame, frames_, needs_function_, stacks_need_source_), true);
  }
  use.count = steps_.size() - use.first - use.is_sampled;
}

void FrameSteps::settle(Collection& collection, Profile& profile, WorkerPool& pool) {
  std::vector<CellSet>& sets = collection.sets;
  for (size_t i = 0; i < sets.size(); ++i)
    sets[i].describe(i < aspects_.size() ? *aspects_[i] : query_.graph_label, pool);
  pool.for_each(sets.size(), [&](size_t i, size_t) {
    (i < keys_.size() ? profile.cells[keys_[i]] : profile.labels) = sets[i].take_cells();
  });

  std::vector<uint32_t> cells(aspects_.size());
  auto number = collection.numbers.begin();
  uint32_t code = 0;
  for (Step& step : steps_) {
    bool changed = codes.size() == 0;
    for (size_t i = 0; i < cells.size(); ++i) {
      const uint32_t cell = sets[i][*number++];
      changed |= std::exchange(cells[i], cell) != cell;
    }
    if (changed) code = codes.intern(cells);
    step = {code, profile.labels.empty() ? 0 : sets.back()[step.label]};
  }
}

void FrameSteps::note_branch_outcomes(std::span<const Tally> tallies, std::vector<Cell>& labels) const {
  absl::flat_hash_map<uint32_t, BranchOutcomes> by_label;
  for (const Tally& tally : tallies) {
    for (const auto& [frame, outcomes] : tally.branches) {
      if (steps_of(frame).empty()) continue;
      BranchOutcomes& sum = by_label[steps_of(frame).front().label];
      sum = {sum.taken + outcomes.taken, sum.predicted + outcomes.predicted, sum.mispredicted + outcomes.mispredicted,
             sum.cycles + outcomes.cycles};
    }
  }
  for (const auto& [label, sum] : by_label) {
    std::vector<std::string> notes;
    if (sum.mispredicted > 0) {
      notes.push_back(fmt::format("predicted:{:.1f}%",
                                  100.0 * static_cast<double>(sum.predicted) / static_cast<double>(sum.taken)));
    }
    if (sum.cycles >= sum.taken) notes.push_back(fmt::format("cycles:{}", sum.cycles / sum.taken));
    if (!notes.empty()) labels[label].text += fmt::format(" ({})", fmt::join(notes, " "));
  }
}

}  // namespace sonde::analysis
