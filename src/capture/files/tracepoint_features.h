// The feature section that holds the formats of a recording's tracepoints.
#pragma once
#include "kernel/kernel.h"
#include "perfdata/features.h"

namespace sonde::capture {

// Adds nothing if none of the events is one.
Result<> describe_tracepoints(kernel::Kernel& kernel, std::span<const perfdata::Event> events,
                              perfdata::Features& features);

}  // namespace sonde::capture
