// Which functions `annotate` shows for each event or group, and in what order.
#pragma once
#include "analysis/code_samples.h"

namespace sonde::analysis {

struct AnnotatedTable {
  Table table;                                    // Without rows. Its counts are those of all the functions given.
  std::vector<const SampledFunction*> functions;  // The hottest first.
};

// `totals` are by event. Leaves out functions below `least_percent` of them, and tables that then have none.
std::vector<AnnotatedTable> fill_tables(std::vector<Table> tables, std::span<const SampledFunction> functions,
                                        std::span<const Hits> totals, double least_percent);

}  // namespace sonde::analysis
