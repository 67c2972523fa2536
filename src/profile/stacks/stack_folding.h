// Folded stacks: on each line, frames from the outermost on with semicolons between, a space and a count.
#pragma once
#include "base/result.h"
#include "profile/stacks/stack_profile.h"

namespace sonde::profile {

// If every line has two counts, the first is of a baseline. `name` is for messages, and becomes the title.
Result<StackProfile> parse_folded(std::string_view text, std::string_view name);

// The ending, such as "_[k]", by which flame graph tools know a frame's kind. Empty for ordinary code.
std::string_view folded_mark(const StackFrame& frame);

}  // namespace sonde::profile
