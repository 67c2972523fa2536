// The sort keys for tracepoints: a sample's whole text, or each of its fields.
#pragma once
#include "profile/keys/sort_key.h"
#include "tracepoints/printer.h"

namespace sonde::profile {

Result<std::vector<SortKey>> make_trace_keys(bool by_field, resolve::Recording& recording, Notes& notes);

// Names kernel addresses as they were at the resolver's current moment.
tracepoints::KernelFunctionFinder kernel_function_finder(resolve::Resolver& resolver,
                                                         const resolve::FrameTable& frames);

}  // namespace sonde::profile
