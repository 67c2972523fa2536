// The words that say which events a table or a listing counts.
#pragma once
#include "perfdata/event_table.h"
#include "profile/tables/tables.h"

namespace sonde::text {

// "cycles", or "anon group { cycles, instructions }".
std::string events_title(const profile::Table& table, const perfdata::EventTable& events);
// "Samples: 12K of event 'cycles'".
std::string samples_title(uint64_t samples, const profile::Table& table, const perfdata::EventTable& events);

// "57.2 MB live, 80.0 MB at the peak, 3.20 GB allocated".
std::string heap_totals_text(const perfdata::HeapSummary& heap);

}  // namespace sonde::text
