#include "analysis/frame_steps.h"

#include <fmt/format.h>

namespace sonde::analysis {

FrameSteps::FrameSteps(std::span<const Tally> tallies, const Query& query, resolve::Recording& recording,
                       Profile& profile)
    : query_(query), frames_(recording.frames()), needs_function_(query.graphs), uses_(frames_.size()) {
  std::vector<size_t> key_indices;
  for (const SortKey& key : query.layout.keys) {
    if (!key.code) continue;
    key_indices.push_back(&key - query.layout.keys.data());
    aspects_.push_back(&*key.code);
    needs_function_ |= key.code->needs_function;
    needs_source_ |= key.code->needs_source;
  }
  cell_sets_.resize(aspects_.size());
  scratch_.resize(aspects_.size());

  mark_used(tallies);
  if (needs_function_) look_up_frames(recording);
  for (uint32_t frame = 0; frame < uses_.size(); ++frame) collect(resolve::FrameId{frame});

  for (size_t i = 0; i < aspects_.size(); ++i)
    profile.cells[key_indices[i]] = cell_sets_[i].finish(*aspects_[i], recording.pool());
  profile.labels = labels_.finish(query.graph_label, recording.pool());
  std::vector<uint32_t> final_codes(provisional_codes_.size());
  for (uint32_t code = 0; code < final_codes.size(); ++code) {
    for (size_t i = 0; i < aspects_.size(); ++i) scratch_[i] = cell_sets_[i][provisional_codes_[code][i]];
    final_codes[code] = codes.intern(scratch_);
  }
  for (Step& step : steps_) step = {final_codes[step.code], profile.labels.empty() ? 0 : labels_[step.label]};
  if (query.branch_history && query.graphs) note_branch_outcomes(tallies, profile.labels);
}

void FrameSteps::mark_used(std::span<const Tally> tallies) {
  for (const Tally& tally : tallies) {
    for (const auto& [kind, weight] : tally.kinds) {
      of(kind.sampled).is_sampled = true;
      if (kind.callers != Tally::no_stack) of(kind.innermost).is_in_stack = true;
    }
    for (uint32_t stack = 0; stack < tally.stacks.size(); ++stack) {
      for (const resolve::FrameId frame : tally.stacks[stack]) of(frame).is_in_stack = true;
    }
  }
}

// The slow part, done here on all workers; the frame table keeps the answers.
void FrameSteps::look_up_frames(resolve::Recording& recording) {
  std::vector<resolve::FrameId> used;
  for (uint32_t frame = 0; frame < uses_.size(); ++frame) {
    if (uses_[frame].is_sampled || uses_[frame].is_in_stack) used.push_back(resolve::FrameId{frame});
  }
  // Neighbours share tables, and the kernel's, which may still be loading, come last.
  const auto order = [&](resolve::FrameId frame) {
    const resolve::FrameKey& key = frames_[frame];
    return std::tuple(key.mode == perfdata::CpuMode::kernel, key.dso, key.offset);
  };
  std::ranges::sort(used, {}, order);

  std::vector<resolve::FrameId> one_of_each_dso;
  std::ranges::unique_copy(used, std::back_inserter(one_of_each_dso), {},
                           [&](auto frame) { return frames_[frame].dso; });
  const bool labels_need_sites = query_.inlines || (query_.graphs && query_.graph_label.needs_source);
  const auto look_up = [&](resolve::FrameId frame) {
    place_of(frame, frames_, true, needs_source_ || (labels_need_sites && of(frame).is_in_stack));
  };
  recording.pool().for_each(one_of_each_dso.size(), [&](size_t i, size_t) { look_up(one_of_each_dso[i]); });
  recording.pool().for_each_of(used.size(), [&](size_t i) { look_up(used[i]); });
}

void FrameSteps::collect(resolve::FrameId frame) {
  Use& use = of(frame);
  use.first = steps_.size();
  if (use.is_sampled) collect(place_of(frame, frames_, needs_function_, needs_source_), false);
  if (!use.is_in_stack) return;
  if (query_.inlines && needs_function_) {
    for (const resolve::Site& site : frames_.sites(frame)) collect({&frames_[frame], site}, true);
  } else {
    const bool with_source = needs_source_ || (query_.graphs && query_.graph_label.needs_source);
    collect(place_of(frame, frames_, needs_function_, with_source), true);
  }
  use.count = steps_.size() - use.first - use.is_sampled;
}

void FrameSteps::collect(const Place& place, bool is_in_stack) {
  const resolve::Function* function = place.site.function;
  if (is_in_stack && query_.hide_unresolved && needs_function_ && !(function && function->has_name())) return;
  for (size_t i = 0; i < aspects_.size(); ++i) scratch_[i] = cell_sets_[i].add(place, *aspects_[i]);
  steps_.push_back(
      {provisional_codes_.intern(scratch_), is_in_stack && query_.graphs ? labels_.add(place, query_.graph_label) : 0});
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
