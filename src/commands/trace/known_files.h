// The files that traced processes have open before the trace begins.
#pragma once
#include "capture/target.h"
#include "output/trace/tracer.h"

namespace sonde::commands {

// Otherwise a thread or a CPU that is not traced could change descriptors unseen.
bool sees_whole_processes(kernel::Kernel& kernel, const capture::Target& target);

void read_open_files(kernel::Kernel& kernel, const capture::Target& target, int workload_pid, output::Tracer& tracer);

}  // namespace sonde::commands
