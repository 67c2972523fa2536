// A profile as `report --stdio` prints it.
#pragma once
#include "analysis/query.h"
#include "base/output.h"
#include "output/call_graph_text.h"
#include "output/report_columns.h"

namespace sonde::output {

struct ReportStyle {
  ColumnStyle columns;
  GraphStyle graph;
  double least_percent = 0;
  bool hierarchy = false;
  bool quiet = false;       // Rows only.
  std::string time_slices;  // As --time gave them.
  std::string sort_order;   // Shown when samples count by their weight.
};

void print_report(Output& out, const analysis::Profile& profile, const analysis::Query& query, ReportStyle style,
                  resolve::Recording& recording);

}  // namespace sonde::output
