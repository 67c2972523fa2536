// Which programs, libraries and parts of the kernel a recording's samples refer to.
#pragma once
#include "resolve/recording.h"

namespace sonde::resolve {

// Makes the recording's one pass. Stacks, branches and data addresses count too. By path, then build id.
Result<std::vector<const Dso*>> sampled_dsos(Recording& recording);

}  // namespace sonde::resolve
