// `trace -i`: the lines of a recording, ours or perf's.
#pragma once
#include "commands/trace/live_trace.h"

namespace sonde::commands {

Result<Exit> trace_recording(TraceOptions& options, const OpenTraceOutput& open_output, Context& context);

}  // namespace sonde::commands
