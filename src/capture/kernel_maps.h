// Made-up records that say where the kernel and its modules lie.
#pragma once
#include "kernel/kernel.h"
#include "perfdata/sample.h"

namespace sonde::capture {

// False, with nothing appended, if the kernel hides its addresses from this user.
bool describe_kernel(kernel::Kernel& kernel, const perfdata::SampleLayout& layout, Bytes& out);

}  // namespace sonde::capture
