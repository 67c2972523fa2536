// For a stream whose start has been thrown away.
#pragma once
#include <deque>

#include "perfdata/event_table.h"
#include "stream/record_sink.h"

namespace sonde::capture {

// Shortens the waits that began before the first of these records, as nothing is left of what else happened then.
void trim_waits_to_start(std::deque<stream::Chunk>& chunks, const perfdata::EventTable& events);

}  // namespace sonde::capture
