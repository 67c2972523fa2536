#include "profile/tables/symbolized_frames.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "profile/keys/cell_set.h"
#include "profile/missing_symbols.h"
#include "profile/tables/used_frames.h"

namespace sonde::profile {
namespace {

class FrameSymbolizer {
 public:
  FrameSymbolizer(const Query& query, const resolve::FrameTable& frames, WorkerPool& pool)
      : query_(query), frames_(frames), pool_(pool), needs_function_(query.graphs) {
    for (const SortKey& key : query.layout.keys) {
      if (!key.code) continue;
      keys_.push_back(&key - query.layout.keys.data());
      needs_function_ |= key.code->needs_function;
      needs_source_ |= key.code->needs_source;
    }
    stacks_need_source_ = needs_source_ || (query.graphs && query.graph_label.needs_source);
  }

  SymbolizedFrames name(std::span<const Histogram> histograms, Profile& profile) {
    used_ = list_used_frames(histograms, frames_, pool_, [this](const UsedFrame& used) { look_up(used); });
    if (needs_function_) profile.missing_symbols = find_missing_symbols(histograms, frames_);

    cells_.resize(keys_.size());
    pool_.for_each(keys_.size() + 1, [&](size_t task, size_t) {
      if (task == 0) {
        profile.labels = collect_labels();
      } else {
        const size_t index = keys_.size() - task;  // The symbol, which takes longest, mostly comes last.
        profile.cells[keys_[index]] = collect_cells(*query_.layout.keys[keys_[index]].code, cells_[index]);
      }
    });
    return number_steps();
  }

 private:
  bool shows_inlines() const { return query_.inlines && needs_function_; }

  // The slow part, which is done on all workers. The frame table keeps the answers.
  void look_up(const UsedFrame& used) const {
    if (!needs_function_) return;
    const auto demangle = [](const CodeSite& place) {
      if (place.site.function) place.site.function->name();
    };
    if (used.is_sampled) demangle(sampled_place(used.frame));
    if (used.is_in_stack) for_each_stack_place(used.frame, demangle);
  }

  CodeSite sampled_place(resolve::FrameId frame) const {
    return place_of(frame, frames_, needs_function_, needs_source_);
  }

  template <typename Visit>
  void for_each_stack_place(resolve::FrameId frame, Visit visit) const {
    const auto visit_if_shown = [&](const CodeSite& place) {
      if (!query_.hide_unresolved || !needs_function_ || (place.site.function && place.site.function->has_name()))
        visit(place);
    };
    if (!shows_inlines()) return visit_if_shown(place_of(frame, frames_, needs_function_, stacks_need_source_));
    for (const resolve::Site& site : frames_.sites(frame)) visit_if_shown({&frames_[frame], site});
  }

  template <typename Visit>
  void for_each_used(Visit visit) const {
    constexpr size_t ahead = 16;
    for (size_t i = 0; i < used_.size(); ++i) {
      if (i + ahead < used_.size()) frames_.prefetch(used_[i + ahead].frame);
      visit(used_[i]);
    }
  }

  std::vector<Cell> collect_cells(const CodeAspect& aspect, std::vector<uint32_t>& indices) const {
    CellSet set;
    set.reserve(used_.size());
    indices.reserve(2 * used_.size());
    const auto add = [&](const CodeSite& place) { indices.push_back(set.add(place, aspect)); };
    for_each_used([&](const UsedFrame& used) {
      if (used.is_sampled) add(sampled_place(used.frame));
      if (used.is_in_stack) for_each_stack_place(used.frame, add);
    });
    return set.finish(indices);
  }

  std::vector<Cell> collect_labels() {
    CellSet set;
    if (query_.graphs) set.reserve(used_.size());
    for_each_used([&](const UsedFrame& used) {
      if (!used.is_in_stack) return;
      uint32_t& lines = line_counts_.emplace_back();
      for_each_stack_place(used.frame, [&](const CodeSite& place) {
        ++lines;
        if (query_.graphs) labels_.push_back(set.add(place, query_.graph_label));
      });
    });
    return set.finish(labels_);
  }

  // Neighbours mostly share their code and their look, which spares most look-ups.
  SymbolizedFrames number_steps() const {
    SymbolizedFrames steps{std::vector<SymbolizedFrames::Shown>(frames_.size())};
    RunInterner<uint32_t> codes;
    std::vector<uint32_t> cells(keys_.size());
    uint32_t code = 0;
    size_t place = 0;
    const auto next_code = [&] {
      bool changed = codes.size() == 0;
      for (size_t key = 0; key < cells.size(); ++key)
        changed |= std::exchange(cells[key], cells_[key][place]) != cells_[key][place];
      ++place;
      return changed ? code = codes.intern(cells) : code;
    };

    RunInterner<Step> looks;
    std::vector<Step> look;
    uint32_t look_id = 0;
    auto label = labels_.begin();
    auto lines = line_counts_.begin();
    for (const UsedFrame& used : used_) {
      SymbolizedFrames::Shown& shown = steps.by_frame[static_cast<size_t>(used.frame)];
      if (used.is_sampled) shown.code = next_code();
      if (!used.is_in_stack) continue;
      look.resize(*lines++);
      for (Step& step : look) step = {next_code(), query_.graphs ? *label++ : 0};
      if (looks.size() == 0 || !std::ranges::equal(look, looks[look_id])) look_id = looks.intern(look);
      shown.look = look_id;
    }
    steps.codes = codes.take_runs();
    steps.looks = looks.take_runs();
    return steps;
  }

  const Query& query_;
  const resolve::FrameTable& frames_;
  WorkerPool& pool_;
  std::vector<size_t> keys_;  // Those that are about code.
  bool needs_function_;
  bool needs_source_ = false;
  bool stacks_need_source_ = false;
  // The rest is in the order of used_. A frame has one place for being sampled, and then one for each line of a stack.
  std::vector<UsedFrame> used_;
  std::vector<std::vector<uint32_t>> cells_;  // By key, then place.
  std::vector<Label> labels_;                 // Of the places in stacks.
  std::vector<uint32_t> line_counts_;         // Of the frames in stacks.
};

void note_branch_outcomes(std::span<const Histogram> histograms, const SymbolizedFrames& steps,
                          std::vector<Cell>& labels) {
  absl::flat_hash_map<Label, BranchOutcomes> by_label;
  for (const Histogram& histogram : histograms) {
    for (const auto& [frame, outcomes] : histogram.branches) {
      if (steps[frame].look == SymbolizedFrames::no_look || steps.looks[steps[frame].look].empty()) continue;
      by_label[steps.looks[steps[frame].look].front().label] += outcomes;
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

}  // namespace

SymbolizedFrames symbolize_frames(std::span<const Histogram> histograms, const Query& query,
                                  resolve::Recording& recording, Profile& profile) {
  SymbolizedFrames steps = FrameSymbolizer(query, recording.frames(), recording.pool()).name(histograms, profile);
  if (query.branch_history && query.graphs) note_branch_outcomes(histograms, steps, profile.labels);
  return steps;
}

}  // namespace sonde::profile
