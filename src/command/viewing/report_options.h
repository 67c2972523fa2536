// The command line of `report`, and what it means for a given recording.
#pragma once
#include "command/input_options.h"
#include "command/viewing/annotate_options.h"
#include "text/report_text.h"

namespace sonde::command {

// Completes a query that adds up wall time or hides idle threads.
Result<> settle_wall_time(profile::Query& query, const perfdata::Metadata& metadata);

struct ReportOptions {
  InputOptions input;
  resolve::FilterOptions filter;
  profile::LayoutRequest layout;
  profile::Query query;
  text::ReportStyle style;
  ListingOptions listing;

  // Where these are unset, the recording decides.
  std::optional<bool> children, graphs, from_root, branches, group;
  std::optional<profile::GraphKey> graph_key;
  std::optional<std::string> parent;
  bool memory = false;
  bool total_cycles = false;
  bool latency = false;
  std::optional<std::string> ignored_callees;
  std::vector<int> parallelism;  // Sorted. If any, the levels to keep.
  bool skips_empty = true;
  std::optional<bool> colours;
  std::optional<bool> browser;    // --tui or --stdio.
  bool keeps_all_graphs = false;  // Even of small rows, as the browser can open any.
  std::string usual_sort = "comm,dso,symbol";

  bool header = false, header_only = false, extended_header = false;
  bool stats = false, tasks = false, mappings = false, dump = false, thread_counts = false;
  bool dumps_unsorted = false, raw_thread_counts = false;

  cli::OptionTable table();
  cli::OptionTable config_keys();  // Those that `top` has too.
  // Whether the report will name functions, as far as can be told before the recording is open.
  bool may_name_functions() const;
  // Completes `query` and `style`.
  Result<> settle(resolve::Recording& recording, Context& context);
  // Takes back what turned out not to apply, once all records have been seen.
  void review(const perfdata::RecordCounts& counts);

  // Once settled. The first is the query for other sort keys; the second counts by all that the browser offers.
  Result<profile::Query> query_sorted_by(const std::string& sort, resolve::Recording& recording,
                                         Context& context) const;
  Result<profile::Query> counting_query(resolve::Recording& recording, Context& context) const;
};

}  // namespace sonde::command
