// The header of a recording that is about to begin.
#pragma once
#include "capture/session.h"
#include "command/command.h"
#include "perfdata/features.h"

namespace sonde::command {

// What is known of the machine and the events before the first sample. `stored` are the events as readers get them.
Result<perfdata::Features> opening_features(const capture::Session& session, std::span<const perfdata::Event> stored,
                                            Context& context);

}  // namespace sonde::command
