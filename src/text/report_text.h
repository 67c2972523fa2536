// A profile as `report --stdio` prints it.
#pragma once
#include "base/output.h"
#include "profile/query.h"
#include "text/call_graph_text.h"
#include "text/report_columns.h"

namespace sonde::text {

struct ReportStyle {
  ColumnStyle columns;
  GraphStyle graph;
  double min_percent = 0;
  bool hierarchy = false;
  bool quiet = false;              // Rows only.
  std::string time_slices;         // As --time gave them.
  std::string sort_order;          // Shown when samples count by their weight.
  std::optional<uint16_t> socket;  // That of --socket-filter.
  bool marks_reference = false;    // Events with call-graph=no are said to rely on another's stacks.
};

void print_report(Output& out, const profile::Profile& profile, const profile::Query& query, ReportStyle style,
                  resolve::Recording& recording);

}  // namespace sonde::text
