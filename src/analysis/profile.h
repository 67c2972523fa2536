// The rows of a report, with the stacks behind them. It knows nothing of how it is shown.
#pragma once
#include <absl/container/inlined_vector.h>

#include "analysis/layout.h"
#include "base/run_interner.h"

namespace sonde::analysis {

struct Weight {
  uint64_t period = 0;
  uint64_t samples = 0;
  uint64_t latency = 0;  // The period, divided among the threads that ran at the time.

  Weight& operator+=(const Weight& more) {
    period += more.period;
    samples += more.samples;
    latency += more.latency;
    return *this;
  }
};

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

// A distinct stack of labels, in the order in which graphs show it.
struct Path {
  uint32_t labels;  // In Profile::label_runs.
  Weight weight;
};

// The part of a path that a row's graph shows.
struct PathTail {
  uint32_t path;
  uint32_t start;
};

struct Row {
  absl::InlinedVector<uint32_t, 4>
      cells;  // For each key, an index into Profile::cells, which sort as their indices do.
  Measures measures;
  std::vector<PathTail> tails;  // Of the table's first event.
  uint32_t depth = 0;           // Of the longest tail.
};

// One event, or a group of them side by side.
struct Table {
  std::vector<uint32_t> events;
  std::string group_name;      // Empty for a lone event, and for one group made of all events.
  std::vector<Weight> totals;  // What percentages are of, for each event.
  uint64_t samples = 0;
  std::vector<Row> rows;  // In order.
};

// A file whose code has no names.
struct NamelessDso {
  const resolve::Dso* dso;
  double share;  // Of all samples, those that landed in its nameless code.
};

struct Profile {
  std::vector<Table> tables;
  std::vector<std::vector<Cell>> cells;  // By key.
  std::vector<Cell> labels;
  RunInterner<uint32_t> label_runs;
  std::vector<Path> paths;
  std::vector<NamelessDso> nameless;  // The largest first.
};

// Negative if the first goes above the second, by the layout's order.
int compare_rows(const Measures& a, std::span<const uint32_t> a_cells, const Measures& b,
                 std::span<const uint32_t> b_cells, const Layout& layout);

}  // namespace sonde::analysis
