// The per-kind half of making a profile: from the workers' tallies to sorted rows.
#pragma once
#include "analysis/tally.h"

namespace sonde::analysis {

// One for each event or group, without rows.
std::vector<Table> empty_tables(const perfdata::Metadata& metadata, Query::Grouping grouping);

// The result does not depend on how the samples were shared out among the tallies.
Profile build_profile(std::vector<Tally> tallies, const Query& query, resolve::Recording& recording);

}  // namespace sonde::analysis
