// `trace -i`: the lines of a recording, ours or perf's.
#pragma once
#include "features/trace/live_trace.h"

namespace sonde::features {

Result<Exit> trace_recording(TraceOptions& options, const OpenTraceOutput& open_output, Context& context);

}  // namespace sonde::features
