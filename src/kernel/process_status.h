// What the kernel says of a process's rights.
#pragma once
#include "kernel/kernel.h"

namespace sonde::kernel {

// The first word of a line of /proc/TASK/status. Empty if there is none.
std::string status_field(Kernel& kernel, std::string_view task, std::string_view key);

// Whether we run in a user namespace of our own, as in a rootless container.
bool is_in_user_namespace(Kernel& kernel);

enum class Capability { raw_io = 17, ptrace = 19, admin = 21, syslog = 34 };
// Over the whole machine, and not only within such a namespace.
bool has_capability(Kernel& kernel, Capability capability);

}  // namespace sonde::kernel
