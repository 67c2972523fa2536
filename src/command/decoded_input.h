// A recording in which samples stand in place of the hardware trace. They may be a thousand times its size, so they are
// read through a pipe as they are made.
#pragma once
#include "command/input_options.h"

namespace sonde::command {

// `stored` describes the recording as it is in its file. Null if it has no trace.
Result<std::shared_ptr<resolve::Recording>> open_decoded(const InputOptions& input, const perfdata::Metadata& stored,
                                                         Context& context);

}  // namespace sonde::command
