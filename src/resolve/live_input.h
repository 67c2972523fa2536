// What every reader of a live stream needs.
#pragma once
#include "capture/record_sink.h"
#include "perfdata/sequencer.h"

namespace sonde::resolve {

// The sequencer's blocks keep the chunk, so nothing is copied.
void add_chunk(const capture::Chunk& chunk, const perfdata::EventTable& events, perfdata::Sequencer& sequencer);

// A workload may cut short a binary that we have mapped, as `cp` over it does, and reading the lost part would kill the
// recorder. Zeros in its place only end the stacks that pass through it.
void read_lost_file_pages_as_zeros();

}  // namespace sonde::resolve
