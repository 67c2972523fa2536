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
  GrowingArray<std::pair<FileOffset, UsedFrame>> frames;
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
    files[number->second].frames.push_back({key.offset, used});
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

// Gives equal runs one number. Most are the only one with their hint, and so need no hashing.
template <typename T>
class RunNumberer {
 public:
  RunNumberer(RunList<T>& distinct, size_t hints) : distinct_(distinct), first_by_hint_(hints + 1, none) {}

  // Equal runs have equal hints, of at most the number that the constructor got.
  uint32_t number(std::span<const T> run, uint32_t hint) {
    uint32_t& first = first_by_hint_[hint];
    if (first == none) return first = distinct_.add(run);
    if (std::ranges::equal(distinct_[first], run)) return first;
    const uint32_t other = others_.intern(run);
    if (other == numbers_of_others_.size()) numbers_of_others_.push_back(distinct_.add(run));
    return numbers_of_others_[other];
  }

 private:
  static constexpr uint32_t none = UINT32_MAX;

  RunList<T>& distinct_;
  std::vector<uint32_t> first_by_hint_;
  RunInterner<T> others_;
  std::vector<uint32_t> numbers_of_others_;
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
    return number_lines(profile);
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

  // For each place.
  std::vector<uint32_t> number_codes(const Profile& profile, RunList<uint32_t>& distinct) const {
    std::vector<uint32_t> codes(std::reduce(line_counts_.begin(), line_counts_.end(), size_t{0}) +
                                std::ranges::count_if(used_, &UsedFrame::is_sampled));
    if (keys_.empty()) {
      distinct.end_run();
      return codes;
    }
    const auto cell_count = [&](size_t key) { return profile.cells[key].size(); };
    const size_t finest = std::ranges::max_element(keys_, {}, cell_count) - keys_.begin();
    RunNumberer<uint32_t> numberer(distinct, cell_count(keys_[finest]));
    std::vector<uint32_t> run(keys_.size());
    for (size_t place = 0; place < codes.size(); ++place) {
      for (size_t key = 0; key < run.size(); ++key) run[key] = cells_[key][place];
      codes[place] = numberer.number(run, run[finest]);
    }
    return codes;
  }

  SymbolizedFrames number_lines(const Profile& profile) const {
    SymbolizedFrames symbols{std::vector<SymbolizedFrames::Numbers>(frames_.size())};
    const std::vector<uint32_t> codes = number_codes(profile, symbols.codes);
    RunNumberer<StackLine> numberer(symbols.symbolized_frames, symbols.codes.size());
    auto code = codes.begin();
    auto label = labels_.begin();
    auto line_count = line_counts_.begin();
    std::vector<StackLine> lines;
    for (const UsedFrame& used : used_) {
      SymbolizedFrames::Numbers& numbers = symbols.by_frame[static_cast<size_t>(used.frame)];
      if (used.is_sampled) numbers.code = *code++;
      if (!used.is_in_stack) continue;
      lines.resize(*line_count++);
      for (StackLine& line : lines) line = {*code++, query_.graphs ? *label++ : 0};
      numbers.symbolized = numberer.number(lines, lines.empty() ? 0 : lines.front().code);
    }
    return symbols;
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
