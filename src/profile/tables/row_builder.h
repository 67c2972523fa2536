// Adds the entries of a merged histogram up into rows, and notes which stacks each row's graph shows.
#pragma once
#include "profile/tables/merged_histogram.h"

namespace sonde::profile {

// The profile's tables are there already, without rows. The rows come in no particular order.
void build_rows(MergedHistogram merged, const Query& query, WorkerPool& pool, Profile& profile);

}  // namespace sonde::profile
