// Records other than samples as text.
#pragma once
#include <string>

#include "perfdata/metadata.h"

namespace sonde::text {

// Such as "PERF_RECORD_COMM exec: ls:7/7", with its newline. A few types take more than one line.
std::string describe_record(perfdata::Record record, const perfdata::Metadata& metadata);

// The layout of a record from the kernel; that of the first event if its own is unknown.
const perfdata::SampleLayout& layout_of(perfdata::Record record, const perfdata::EventTable& events);

std::string hex_bytes(ByteSpan bytes);  // "48 89 e5".

}  // namespace sonde::text
