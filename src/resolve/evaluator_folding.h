// Leaves an interpreter's own frames out of a stack that has its script frames, so that the interpreter's work counts
// towards the line that it was done for.
#pragma once
#include "resolve/frame_table.h"

namespace sonde::resolve {

// The innermost first. Those of the interpreter's frames stay that only other native code has called.
void fold_evaluator(std::span<const FrameId> stack, const FrameTable& frames, std::vector<FrameId>& folded);

}  // namespace sonde::resolve
