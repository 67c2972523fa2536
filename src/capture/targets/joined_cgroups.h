// -G gives its names to the events in turn. That cannot serve events that belong together, as a call's entry and exit
// do.
#pragma once
#include "capture/targets/target.h"

namespace sonde::capture {

// Has every event opened in all of the target's cgroups.
void join_cgroups(TargetOptions& target);

}  // namespace sonde::capture
