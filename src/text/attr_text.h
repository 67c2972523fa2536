// An event's attr as text, in perf's spelling.
#pragma once
#include <span>
#include <string>

#include "perfdata/features.h"

namespace sonde::text {

// The fields that are set: "type: 1 (PERF_TYPE_SOFTWARE), size: 136, config: 0 (PERF_COUNT_SW_CPU_CLOCK), ...".
// `pmus` are those of the machine that the event is for. `between` follows each field's name.
std::string describe_attr(const perfdata::Event& event, std::span<const perfdata::PmuMapping> pmus = {},
                          std::string_view between = ": ");

}  // namespace sonde::text
