// The header of a recording that is about to begin.
#pragma once
#include "capture/session.h"
#include "commands/command.h"
#include "perfdata/features.h"

namespace sonde::commands {

// What is known of the machine and the events before the first sample.
Result<perfdata::Features> opening_features(const capture::Session& session, Context& context);
// For a file that has other events than the session.
Result<perfdata::Features> opening_features(const capture::Session& session, std::span<const perfdata::Event> stored,
                                            Context& context);

}  // namespace sonde::commands
