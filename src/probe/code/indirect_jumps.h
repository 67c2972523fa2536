// Tells the jump of a `switch` from a tail call through a pointer. Both are the same instruction.
#pragma once
#include "probe/code/machine_code.h"

namespace sonde::probe {

enum class JumpReach { within, outside, unknown };

// `jump` is one of the routine's own instructions.
JumpReach reach_of_indirect_jump(MachineCode& code, const Routine& routine, const PlacedInstruction& jump);

}  // namespace sonde::probe
