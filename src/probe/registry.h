// Adding, listing and removing the probes that the kernel holds.
#pragma once
#include "probe/definitions.h"
#include "probe/patterns.h"

namespace sonde::probe {

// Gives every event a name that neither another of them nor one of `existing` has. Unless `force` is set, an event
// that would have to be renamed for that is refused.
Result<> settle_names(std::vector<PlannedEvent>& events, std::span<const kernel::DynamicEvent> existing, bool force);

// All of them, or none.
Result<> add_events(const kernel::DynamicEvents& tracefs, std::span<const PlannedEvent> events, Notes& notes);

// The definitions of the kprobes and uprobes that pass the filter, by name. Its globs are "EVENT" or "GROUP:EVENT".
Result<std::vector<kernel::DynamicEvent>> find_probes(const kernel::DynamicEvents& tracefs, const Filter& filter);

// A line of -l: "  probe:vfs_getname    (on getname_flags:72@fs/namei.c with pathname)".
std::string describe_probe(Workspace& workspace, const kernel::DynamicEvent& probe);

}  // namespace sonde::probe
