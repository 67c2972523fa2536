// Reads the counters of a plan that was opened for counting.
#pragma once
#include "events/opening/open.h"
#include "events/reading.h"

namespace sonde::features {

// Tool events get no readings. A group is read at once, or else, while the kernel refuses that, event by event.
Result<events::Readings> read_counters(kernel::Kernel& kernel, const events::OpenedEvents& opened);

struct CpuTimes {
  uint64_t user_ns = 0;
  uint64_t system_ns = 0;
};

// What procfs says that the threads and their ended children, or else the CPUs, have used so far, to a clock tick.
CpuTimes read_cpu_times(kernel::Kernel& kernel, const events::Targets& targets);

}  // namespace sonde::features
