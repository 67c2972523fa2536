// From the workers' histograms to sorted rows.
#pragma once
#include "profile/tables/tables.h"

namespace sonde::profile {

// One for each event or group, without rows.
std::vector<Table> empty_tables(const perfdata::Metadata& metadata, Query::Grouping grouping);

// The result does not depend on how the samples were shared out among the histograms.
Profile build_tables(std::vector<Histogram> histograms, const Query& query, resolve::Recording& recording);

}  // namespace sonde::profile
