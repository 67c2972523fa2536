// The columns that sum or average something over a row's samples: weights, kinds of memory access, branches, cycles.
#pragma once
#include "profile/keys/sort_key.h"

namespace sonde::profile {

std::optional<SortKey> make_tally_key(std::string_view name, const resolve::Recording& recording);
std::vector<std::string> tally_key_names();

// In --fields, as in perf, some names of sort keys stand for a tally.
std::string_view field_meant_by(std::string_view name);

}  // namespace sonde::profile
