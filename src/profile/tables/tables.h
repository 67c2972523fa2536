// The rows of a report, with the stacks behind them. It knows nothing of how it is shown.
#pragma once
#include <absl/container/inlined_vector.h>

#include "base/tables/run_list.h"
#include "profile/keys/layout.h"
#include "profile/missing_symbols.h"

namespace sonde::profile {

// What one event put in one row.
struct Measure {
  Weight self;
  Weight with_children;
  uint64_t kernel_period = 0;  // Parts of self.period.
  uint64_t user_period = 0;

  Measure& operator+=(const Measure& more);
  uint64_t get(Metric metric) const;
};
using Measures = absl::InlinedVector<Measure, 1>;  // One for each event of the table.

using Label = uint32_t;  // One line of a stack, in Profile::labels.

// A distinct stack, in the order in which graphs show it.
struct Path {
  uint32_t stack;   // In Profile::stacks.
  uint32_t shared;  // How many first labels it has in common with the one before. With fewer, trees show false forks.
  Weight weight;
};

// The part of some neighbouring paths that a row's graph shows.
struct PathTails {
  uint32_t first;
  uint32_t count;
  uint32_t start;
};

struct Row {
  static constexpr uint32_t no_graph = UINT32_MAX;

  // For each key, an index into Profile::cells, which sort as their indices do.
  absl::InlinedVector<uint32_t, 4> cells;
  Measures measures;
  uint32_t graph = no_graph;  // In Profile::graphs. It is of the table's first event.
  uint32_t depth = 0;         // Of the longest stack that it shows.
};

// One event, or a group of them side by side.
struct Table {
  std::vector<uint32_t> events;
  std::string group_name;      // Empty for a lone event, and for one group made of all events.
  std::vector<Weight> totals;  // What percentages are of, for each event.
  uint64_t samples = 0;
  bool is_wall_time = false;  // Running is added to the waits.
  std::optional<perfdata::HeapView> heap;
  std::vector<Row> rows;                        // In order.
  std::map<size_t, std::string> part_headings;  // By key, for a tally of several figures.
};

struct Profile {
  std::vector<Table> tables;
  std::vector<std::vector<Cell>> cells;  // By key.
  std::vector<Cell> labels;
  RunList<Label> stacks;
  std::vector<Path> paths;
  std::vector<std::vector<PathTails>> graphs;
  std::vector<MissingSymbols> missing_symbols;  // The largest first.
};

}  // namespace sonde::profile
