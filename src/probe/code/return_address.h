// The kernel's return probe replaces a call's return address until the call is over. A program dies of that if
// meanwhile an exception looks for its handler, a runtime walks the stack, or the thread changes stacks.
#pragma once
#include "probe/code/machine_code.h"

namespace sonde::probe {

// True only if all the code that a call of the function can run is known, and none of it does such a thing.
bool leaves_return_address_alone(MachineCode& code, LinkAddress function);
// The same for the function of another file that a jump leads to.
bool jump_leaves_return_address_alone(MachineCode& code, const PlacedInstruction& jump);

// On x86-64 some kernels return from such a probe through a system call, for which seccomp filters kill a process.
bool filters_return_probes(std::string_view kernel_release);

}  // namespace sonde::probe
