// From the workers' histograms to sorted rows.
#pragma once
#include "profile/tables/tables.h"

namespace sonde::profile {

// One for each event or group, without rows.
std::vector<Table> empty_tables(const perfdata::Metadata& metadata, Query::Grouping grouping);

// The result does not depend on how the samples were shared out among the histograms.
Profile build_tables(std::vector<Histogram> histograms, const Query& query, resolve::Recording& recording);

// For each event, whether it has samples, even if the filters left them out.
std::vector<bool> sampled_events(std::span<const Histogram> histograms);
// Takes the others out of a group, unless that would leave none.
void drop_unsampled_members(Table& table, const std::vector<bool>& is_sampled);

}  // namespace sonde::profile
