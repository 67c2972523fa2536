// A row's call graph, in the four styles of `report -g`.
#pragma once
#include <string>

#include "profile/tables/tables.h"

namespace sonde::text {

struct GraphStyle {
  enum class Shape { graph, fractal, flat, folded };
  enum class Value { percent, period, count };

  Shape shape = Shape::graph;
  Value value = Value::percent;
  double min_percent = 0.5;
  size_t max_branches = 0;   // At each fork, or in all for the flat shapes. 0 is no limit.
  bool skips_first = false;  // The row has already named the function that its graph starts with.
  bool colours = false;
};

// " 12.50%", in at least `width` columns, and red or green if it is large and `colours` is set.
void append_percent(std::string& out, double percent, size_t width, bool colours);

void append_call_graph(std::string& out, const profile::Row& row, const profile::Table& table,
                       const profile::Profile& profile, const GraphStyle& style);

}  // namespace sonde::text
