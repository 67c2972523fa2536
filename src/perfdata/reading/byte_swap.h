// Records from a machine of the other byte order are converted as they are read, so that no later code need care.
#pragma once
#include "perfdata/event_table.h"

namespace sonde::perfdata {

// Converts one whole record in place. Of the recorder's own records, those that hold attrs, features or build ids
// get only their header converted, since their bodies are decoded with the byte order at hand.
void swap_record(std::span<std::byte> record, const EventTable& events);

}  // namespace sonde::perfdata
