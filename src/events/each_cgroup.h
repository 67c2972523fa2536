// --for-each-cgroup.
#pragma once
#include "events/plan.h"

namespace sonde::events {

// The whole plan once for each cgroup. A pattern is a name, or a regular expression for the start of names.
Result<Plan> repeat_in_cgroups(kernel::Kernel& kernel, const Plan& plan, const std::vector<std::string>& patterns);

}  // namespace sonde::events
