// Every sample of a recording, in the layout of perf's `data convert --to-json`.
#pragma once
#include "base/output.h"
#include "resolve/recording.h"
#include "resolve/sample_filter.h"

namespace sonde::features {

// Uses up the recording's one pass, and returns the number of samples written.
Result<uint64_t> write_perf_json(Output& out, resolve::Recording& recording, const resolve::SampleFilter& filter,
                                 std::span<const std::string> command_line, Notes& notes);

}  // namespace sonde::features
