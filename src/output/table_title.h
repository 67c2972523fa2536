// The words that say which events a table or a listing counts.
#pragma once
#include "analysis/profile.h"
#include "perfdata/event_table.h"

namespace sonde::output {

// "cycles", or "anon group { cycles, instructions }".
std::string events_title(const analysis::Table& table, const perfdata::EventTable& events);
// "Samples: 12K of event 'cycles'".
std::string samples_title(uint64_t samples, const analysis::Table& table, const perfdata::EventTable& events);

}  // namespace sonde::output
