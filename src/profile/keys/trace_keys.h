// The sort keys for tracepoints: a sample's whole text, or each of its fields.
#pragma once
#include "profile/keys/sort_key.h"
#include "tracepoints/printer.h"

namespace sonde::profile {

Result<std::vector<SortKey>> make_trace_keys(bool by_field, const KeyOptions& options, resolve::Recording& recording,
                                             Notes& notes);

// For "[EVENT.]FIELD[/raw]". EVENT is a part of a name, or "%N" for the Nth event, and FIELD may be "*". Each
// tracepoint that fits has keys of its own. The names of the fields that do not fit are added to `others`.
std::vector<SortKey> make_field_keys(std::string_view name, const KeyOptions& options, resolve::Recording& recording,
                                     Notes& notes, std::vector<std::string>& others);

// Names kernel addresses as they were at the resolver's current moment.
tracepoints::KernelFunctionFinder kernel_function_finder(resolve::Resolver& resolver,
                                                         const resolve::FrameTable& frames);

}  // namespace sonde::profile
