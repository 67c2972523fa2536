// The feature sections that describe this machine and its events.
#pragma once
#include "base/result.h"
#include "kernel/kernel.h"
#include "perfdata/features.h"

namespace sonde::capture {

// Its names, CPUs, caches, memory and PMUs.
perfdata::Features describe_machine(kernel::Kernel& kernel);

// What only some events call for: their clock, that they have branch stacks, the node of each physical address.
void describe_event_needs(kernel::Kernel& kernel, std::span<const perfdata::Event> events,
                          perfdata::Features& features);

// The formats of those events that are tracepoints.
Result<> describe_tracepoints(kernel::Kernel& kernel, std::span<const perfdata::Event> events,
                              perfdata::Features& features);

}  // namespace sonde::capture
