// Which functions `annotate` shows for each event or group, and in what order.
#pragma once
#include "profile/annotation/code_samples.h"
#include "profile/tables/tables.h"

namespace sonde::features {

struct AnnotatedTable {
  profile::Table table;  // Without rows. Its counts are those of all the functions given.
  std::vector<const profile::SampledFunction*> functions;  // The hottest first.
};

// `totals` are by event. Leaves out functions below `min_percent` of them, and tables that then have none.
std::vector<AnnotatedTable> fill_tables(std::vector<profile::Table> tables,
                                        std::span<const profile::SampledFunction> functions,
                                        std::span<const profile::Weight> totals, double min_percent);

}  // namespace sonde::features
