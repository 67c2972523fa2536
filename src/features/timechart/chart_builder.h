// From a recording's tracepoints to the rows of a chart: what CPUs and tasks did, and the tasks' input and output.
#pragma once
#include "features/timechart/chart.h"
#include "profile/tracepoint_pass.h"

namespace sonde::features {

struct ChartOptions {
  bool only_power = false, only_tasks = false, by_topology = false;
  std::vector<std::string> tasks;  // Names or ids. If empty, the busy ones are shown.
  uint32_t least_tasks = 15;
  std::string highlight;  // A name, or a length in nanoseconds.
  bool skips_eagain = false;
  uint64_t least_io_time = 1'000'000, io_merge_distance = 1000;
};

// The entries and exits of the system calls that the chart shows.
std::vector<std::string> io_tracepoints();

Result<Chart> build_chart(resolve::Recording& recording, const ChartOptions& options, Notes& notes);

}  // namespace sonde::features
