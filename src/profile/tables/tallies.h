// Samples are counted apart by the value of a tallied key, as by any other. This joins those rows again.
#pragma once
#include "profile/tables/tables.h"

namespace sonde::profile {

// Before the rows are sorted.
void sum_tallies(Profile& profile, const Layout& layout);

}  // namespace sonde::profile
