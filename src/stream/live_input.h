// What every reader of a live stream needs.
#pragma once
#include "perfdata/reading/sequencer.h"
#include "stream/record_sink.h"

namespace sonde::stream {

// The sequencer's blocks keep the chunk, so nothing is copied.
void add_chunk(const Chunk& chunk, const perfdata::EventTable& events, perfdata::Sequencer& sequencer);

}  // namespace sonde::stream
