// Opens one attr, also where the kernel knows its event only by the PMU's own code.
#pragma once
#include "events/pmu.h"

namespace sonde::events {

// A generic event on a machine with several core types names its PMU. Arm's drivers take that only from Linux 6.6 on,
// so where it is refused, the same event is opened as sysfs encodes it.
kernel::SysResult<UniqueFd> open_event(kernel::Kernel& kernel, PmuSet& pmus, const perfdata::Attr& attr,
                                       const kernel::EventTarget& place);

}  // namespace sonde::events
