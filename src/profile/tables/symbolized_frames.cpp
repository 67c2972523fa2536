#include "profile/tables/symbolized_frames.h"

#include <numeric>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "profile/keys/cell_set.h"
#include "profile/missing_symbols.h"

namespace sonde::profile {
namespace {

struct UsedFrame {
  resolve::FrameId frame{};
  bool is_sampled = false;
  bool is_in_stack = false;
};

enum Role : uint8_t { sampled_role = 1, stack_role = 2 };

struct FileFrames {
  const resolve::Dso* dso;
  std::vector<std::pair<FileOffset, UsedFrame>> frames;
};

std::vector<uint8_t> find_roles(std::span<const Histogram> histograms, size_t frame_count) {
  std::vector<uint8_t> roles(frame_count);
  const auto mark = [&](resolve::FrameId frame, Role role) { roles[static_cast<size_t>(frame)] |= role; };
  for (const Histogram& histogram : histograms) {
    for (const auto& [key, weight] : histogram.weights.entries()) {
      mark(key.sampled, sampled_role);
      if (key.callers != Histogram::no_stack) mark(key.innermost, stack_role);
    }
    for (const resolve::FrameId frame : histogram.stacks.runs().items()) mark(frame, stack_role);
  }
  return roles;
}

// The kernel's symbols may still be loading, so it comes last.
std::vector<FileFrames> group_by_file(std::span<const uint8_t> roles, const resolve::FrameTable& frames) {
  std::vector<FileFrames> files;
  absl::flat_hash_map<const resolve::Dso*, size_t> numbers;
  for (uint32_t index = 0; index < roles.size(); ++index) {
    if (roles[index] == 0) continue;
    const UsedFrame used{resolve::FrameId{index}, (roles[index] & sampled_role) != 0, (roles[index] & stack_role) != 0};
    const resolve::FrameKey& key = frames[used.frame];
    const auto [number, is_new] = numbers.try_emplace(key.dso, files.size());
    if (is_new) files.push_back({key.dso});
    files[number->second].frames.emplace_back(key.offset, used);
  }
  std::ranges::stable_partition(files, [](const FileFrames& file) { return !file.dso || !file.dso->in_kernel(); });
  return files;
}

// By file and address, so that the frames of one function come together. Calls `look_up` for each, on all workers.
std::vector<UsedFrame> list_used_frames(std::span<const Histogram> histograms, const resolve::FrameTable& frames,
                                        WorkerPool& pool, const std::function<void(const UsedFrame&)>& look_up) {
  std::vector<FileFrames> files = group_by_file(find_roles(histograms, frames.size()), frames);
  // One frame loads its file's tables, and others would only wait for that. The middle one likely lies in a large unit.
  pool.for_each(files.size(), [&](size_t file, size_t) {
    std::ranges::sort(files[file].frames, {}, &std::pair<FileOffset, UsedFrame>::first);
    look_up(files[file].frames[files[file].frames.size() / 2].second);
  });
  std::vector<UsedFrame> all;
  all.reserve(frames.size());
  for (const FileFrames& file : std::exchange(files, {})) {
    for (const auto& [offset, used] : file.frames) all.push_back(used);
  }
  constexpr size_t ahead = 8;
  pool.for_each_of(all.size(), [&](size_t i) {
    if (i + ahead < all.size()) frames.prefetch(all[i + ahead].frame);
    look_up(all[i]);
  });
  return all;
}

// Gives equal runs one number. It looks them up in groups, so that the waits for memory overlap.
template <typename T>
class RunNumberer {
 public:
  void add_item(const T& item) { pending_.add_item(item); }
  void end_run() {
    constexpr size_t group_size = 64;
    if (pending_.end_run() + 1 == group_size) number_pending();
  }

  // Returns the number of each run in turn.
  std::vector<uint32_t> finish(RunList<T>& distinct) {
    number_pending();
    distinct = interner_.take_runs();
    return std::move(numbers_);
  }

 private:
  void number_pending() {
    const std::span<const uint32_t> numbers = interner_.intern_all(pending_);
    numbers_.insert(numbers_.end(), numbers.begin(), numbers.end());
    pending_.clear();
  }

  RunInterner<T> interner_;
  RunList<T> pending_;
  std::vector<uint32_t> numbers_;
};

class FrameSymbolizer {
 public:
  FrameSymbolizer(const Query& query, const resolve::FrameTable& frames, WorkerPool& pool)
      : query_(query), frames_(frames), pool_(pool) {
    for (const SortKey& key : query.layout.keys) {
      if (key.code) keys_.push_back(&key - query.layout.keys.data());
    }
  }

  SymbolizedFrames name(std::span<const Histogram> histograms, Profile& profile) {
    used_ = list_used_frames(histograms, frames_, pool_, [this](const UsedFrame& used) { look_up(used); });

    cells_.resize(keys_.size());
    pool_.for_each(keys_.size() + 2, [&](size_t task, size_t) {
      if (task == 0) {
        profile.labels = collect_labels();
      } else if (task > keys_.size()) {
        if (needs_function_) profile.missing_symbols = find_missing_symbols(histograms, frames_);
      } else {
        const size_t index = keys_.size() - task;  // The symbol, which takes longest, mostly comes last.
        profile.cells[keys_[index]] = collect_cells(*query_.layout.keys[keys_[index]].code, cells_[index]);
      }
    });
    return number_lines();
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

  SymbolizedFrames number_lines() const {
    RunNumberer<uint32_t> codes;
    for (size_t place = 0, places = place_count(); place < places; ++place) {
      for (const std::vector<uint32_t>& cells : cells_) codes.add_item(cells[place]);
      codes.end_run();
    }
    SymbolizedFrames symbols{std::vector<SymbolizedFrames::Numbers>(frames_.size())};
    const std::vector<uint32_t> code_of_place = codes.finish(symbols.codes);

    RunNumberer<StackLine> symbolized;
    auto code = code_of_place.begin();
    auto label = labels_.begin();
    auto lines = line_counts_.begin();
    for (const UsedFrame& used : used_) {
      if (used.is_sampled) symbols.by_frame[static_cast<size_t>(used.frame)].code = *code++;
      if (!used.is_in_stack) continue;
      for (uint32_t left = *lines++; left > 0; --left) symbolized.add_item({*code++, query_.graphs ? *label++ : 0});
      symbolized.end_run();
    }
    const std::vector<uint32_t> numbers = symbolized.finish(symbols.symbolized_frames);
    auto number = numbers.begin();
    for (const UsedFrame& used : used_) {
      if (used.is_in_stack) symbols.by_frame[static_cast<size_t>(used.frame)].symbolized = *number++;
    }
    return symbols;
  }

  size_t place_count() const {
    return std::reduce(line_counts_.begin(), line_counts_.end(), size_t{0}) +
           std::ranges::count_if(used_, &UsedFrame::is_sampled);
  }

  const Query& query_;
  const resolve::FrameTable& frames_;
  WorkerPool& pool_;
  std::vector<size_t> keys_;  // Those that are about code.
  const bool needs_function_ = query_.needs_functions();
  const bool needs_source_ = query_.keys_need_source();
  const bool stacks_need_source_ = needs_source_ || (query_.graphs && query_.graph_label.needs_source);
  // The rest is in the order of used_. A frame has one place for being sampled, and then one for each line of a
  // stack.
  std::vector<UsedFrame> used_;
  std::vector<std::vector<uint32_t>> cells_;  // By key, then place.
  std::vector<Label> labels_;                 // Of the places in stacks.
  std::vector<uint32_t> line_counts_;         // Of the frames in stacks.
};

void note_branch_outcomes(std::span<const Histogram> histograms, const SymbolizedFrames& symbols,
                          std::vector<Cell>& labels) {
  absl::flat_hash_map<Label, BranchOutcomes> by_label;
  for (const Histogram& histogram : histograms) {
    for (const auto& [frame, outcomes] : histogram.branches) {
      if (symbols[frame].symbolized == SymbolizedFrames::not_in_stack ||
          symbols.symbolized_frames[symbols[frame].symbolized].empty())
        continue;
      by_label[symbols.symbolized_frames[symbols[frame].symbolized].front().label] += outcomes;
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
  SymbolizedFrames symbols = FrameSymbolizer(query, recording.frames(), recording.pool()).name(histograms, profile);
  if (query.branch_history && query.graphs) note_branch_outcomes(histograms, symbols, profile.labels);
  return symbols;
}

}  // namespace sonde::profile
