// Go's own table, unlike .debug_frame, survives stripping, and says where stacks start or are switched.
#pragma once
#include "image/go/go_table.h"
#include "image/unwind/frame_rule.h"

namespace sonde::image {

// Empty outside Go's code. In a caller's frame, `address` is within the call.
std::optional<FrameRule> go_frame_rule(const GoTable& table, UnwindCpu cpu, LinkAddress address, bool is_caller);

}  // namespace sonde::image
