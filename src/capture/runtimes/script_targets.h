// Whether a running target is worth taking stacks of, only to name its scripts.
#pragma once
#include "capture/targets/target.h"

namespace sonde::capture {

// Looks at the first few of its processes.
bool runs_scripts(kernel::Kernel& kernel, const Target& target);

}  // namespace sonde::capture
