// What every reader of a live stream needs.
#pragma once
#include "base/lost_pages.h"
#include "capture/record_sink.h"
#include "perfdata/sequencer.h"

namespace sonde::resolve {

// The sequencer's blocks keep the chunk, so nothing is copied.
void add_chunk(const capture::Chunk& chunk, const perfdata::EventTable& events, perfdata::Sequencer& sequencer);

}  // namespace sonde::resolve
