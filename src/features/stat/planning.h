// What `stat` counts: the user's events, the default ones, and those that metrics need, in each cgroup.
#pragma once
#include "events/opening/open.h"
#include "features/stat/stat_options.h"

namespace sonde::features {

struct StatPlan {
  events::Plan events;
  std::vector<events::RequestedMetric> metrics;
  bool shows_common_metrics = false;
  CpuGroups cpu_groups;
};

// `targets` need not hold the workload's true id.
Result<StatPlan> plan_stat(kernel::Kernel& kernel, const StatOptions& options, const events::Targets& targets,
                           Notes& notes);

// Drops the default events that the machine turned out to lack, and says in one line what is missing.
void settle_unsupported(events::OpenedEvents& opened, Notes& notes);

CountSetup make_count_setup(kernel::Kernel& kernel, const StatOptions& options, const StatPlan& plan,
                            const events::OpenedEvents& opened);

}  // namespace sonde::features
