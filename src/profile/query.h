// All that decides what goes into a profile.
#pragma once
#include "profile/keys/code_aspects.h"
#include "profile/keys/layout.h"
#include "profile/wall_time.h"
#include "resolve/sample_filter.h"

namespace sonde::profile {

struct Query {
  enum class Unit {
    sample,
    branch,  // Each branch of a sample counts once.
    block,   // Each stretch of code between two of its branches counts by its cycles.
    weight,  // A sample counts by its weight, such as the latency of a load.
  };
  enum class Grouping { as_recorded, none, all };
  enum class Time { ignored, first_and_last, in_slices, of_each_sample };
  using NameTest = std::function<bool(const std::string& name)>;

  Layout layout;
  resolve::SampleFilter filter;
  Unit unit = Unit::sample;
  Grouping grouping = Grouping::as_recorded;
  std::string symbol_part;  // Only rows whose symbol holds this.
  bool hide_unresolved = false;
  bool relative = false;                                        // Percentages are of what passes the filters.
  std::function<bool(const resolve::SampleView&)> sample_test;  // If set, a further filter. Called on many threads.

  std::vector<perfdata::HeapView> heap_views{perfdata::HeapView::live};  // Unless the recording was opened for one.

  std::optional<WallTime> wall_time;  // For the next two.
  bool adds_up_wall_time = false;     // Running goes into the table of the waits, and other events nowhere.
  std::optional<double> idle_share;   // See hardly_ran and hide_idle_threads.

  bool graphs = false;
  double min_graph_share = 0;  // A smaller row needs no graph.
  bool from_root = false;      // Graphs run from callers to callees.
  bool inlines = true;
  bool branch_history = false;  // A stack starts with the sample's last branches.
  size_t max_stack = SIZE_MAX;
  CodeAspect graph_label;
  NameTest absorbs_callees;  // If set, a sample belongs to its outermost function that passes it.

  // For whole stacks, as opposed to rows. Samples that fail a filter then count for nothing.
  bool merges_frames = false;    // See FrameMerger.
  bool keeps_addresses = false;  // Frames are instructions, with their source lines, rather than functions.
  NameTest caller;               // If set, only stacks with a function that passes it. Called on many threads.
  Time time = Time::ignored;
  size_t most_timed_samples = 0;  // Under in_slices: if there are no more than this, each keeps its own time as well.

  bool counts_branches() const { return unit == Unit::branch || unit == Unit::block; }
  bool needs_functions() const {
    return graphs ||
           std::ranges::any_of(layout.keys, [](const SortKey& key) { return key.code && key.code->needs_function; });
  }
  bool keys_need_source() const {
    return std::ranges::any_of(layout.keys, [](const SortKey& key) { return key.code && key.code->needs_source; });
  }
  bool keeps_stacks() const { return graphs || layout.has_children(); }
  bool reads_stacks() const {
    return keeps_stacks() || absorbs_callees || std::ranges::any_of(layout.keys, &SortKey::needs_stack);
  }
};

}  // namespace sonde::profile
