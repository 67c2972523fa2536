// What surrounds a recording's records, as file_format.h lays it out.
#pragma once
#include "base/result.h"
#include "perfdata/features.h"
#include "perfdata/file_format.h"

namespace sonde::perfdata {

// Everything before the first record of a file. It starts with a FileHeader that has no data and no feature bits.
Bytes encode_file_start(std::span<const Event> events, const Features& features);

// The feature table and sections that follow `header.data`. Sets the header's feature bits.
Bytes encode_file_end(const Features& features, FileHeader& header);

Result<Bytes> encode_pipe_start(std::span<const Event> events, const Features& features);
Bytes encode_pipe_end(const Features& features);  // The build ids.

}  // namespace sonde::perfdata
