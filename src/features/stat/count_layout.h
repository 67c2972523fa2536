// What the three forms of `stat`'s output have in common.
#pragma once
#include "features/stat/count_printer.h"

namespace sonde::features {

struct PlaceColumn {
  std::string_view key;    // In JSON.
  std::string_view title;  // In headings.
  int width = 0;           // In the table.
  bool has_counters = false;
};
PlaceColumn place_column(Aggregation kind);

// "<not counted>" or "<not supported>". Empty for a row that has a count.
std::string_view missing_count_text(const CountRow& row);

std::string interval_time_text(uint64_t time_ns);

// For --metric-only: a line for each place and cgroup, and a column for each metric.
struct MetricGrid {
  struct Line {
    const CountRow* first_row = nullptr;
    std::map<std::string, double> values;

    double value(const std::string& title) const;  // NaN if it has none.
  };
  std::vector<std::string> titles;
  std::vector<Line> lines;
};
MetricGrid make_metric_grid(std::span<const CountRow> rows);

std::unique_ptr<CountPrinter> make_count_table_printer(Output& out, const CountStyle& style);

}  // namespace sonde::features
