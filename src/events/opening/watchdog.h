// The NMI watchdog keeps one counter of each CPU. The kernel checks a group against an empty PMU, so it opens one that
// needs them all, and then never runs it.
#pragma once
#include <span>

#include "events/opening/open.h"
#include "events/pmu.h"

namespace sonde::events {

bool is_watchdog_on(kernel::Kernel& kernel);

// For a group that is open.
bool is_crowded_out_by_watchdog(kernel::Kernel& kernel, PmuSet& pmus, std::span<const OpenedEvent> group);

}  // namespace sonde::events
