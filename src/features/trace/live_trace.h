// `trace` on a running target: from the first event opened to the last line.
#pragma once
#include "features/trace/trace_options.h"

namespace sonde::features {

// Gives where the lines go. It is called once the trace can start, so that a mistake does not cost an earlier file.
using OpenTraceOutput = std::function<Result<Output*>()>;

Result<Exit> trace_live(const TraceOptions& options, std::span<const std::string> command,
                        const OpenTraceOutput& open_output, Context& context);

}  // namespace sonde::features
