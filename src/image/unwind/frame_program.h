// Runs an entry's call frame instructions.
#pragma once
#include "image/unwind/frame_rule.h"
#include "image/unwind/frame_section.h"

namespace sonde::image {

// The rule that holds at an address that the entry covers. Its kind is unknown if the instructions are malformed.
FrameRule compile_frame_rule(const FrameSection& section, const FrameEntry& entry, LinkAddress address, UnwindCpu cpu);

}  // namespace sonde::image
