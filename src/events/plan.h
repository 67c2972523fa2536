// From event text and settings to the attrs that will be opened.
#pragma once
#include "base/notes.h"
#include "events/settings.h"
#include "kernel/kernel.h"
#include "perfdata/event.h"

namespace sonde::events {

// Events that sonde measures itself. They are never opened.
enum class Tool { none, duration_time, user_time, system_time };

// What the user asked for by name, which no fallback may take away.
struct Demands {
  bool privilege_levels = false;  // By u, k, h, --all-user or --all-kernel.
  bool guest_or_host = false;
  bool frequency = false;  // By --strict-freq.
  bool physical_addresses = false;
};

struct PlannedEvent {
  perfdata::Attr attr;
  std::string name;
  std::string pmu;
  std::optional<std::vector<int>> cpus;  // The only CPUs on which its PMU can be opened.
  std::string filter;                    // For the kernel.
  std::string sample_filter;             // For the recorder: a SampleCondition.
  std::string cgroup;

  bool is_member = false;  // Of the group that the nearest earlier non-member leads.
  bool weak_group = false;
  std::string group_name;  // On the leader of a group written with braces; "{anon_group}" if it has no name.

  Demands demands;
  bool wants_max_precision = false;
  bool is_default = false;    // Nobody asked for it by name.
  bool is_implied = false;    // Added because its group cannot do without it.
  bool is_tracking = false;   // The dummy event that was added to follow maps and threads.
  bool is_uncore = false;     // Counts a part of the machine, never a thread.
  bool follows_cpus = false;  // Is opened on the CPUs, even where the other events follow threads.
  bool writes_trace = false;  // To an AUX area, instead of samples.
  bool is_core = false;       // On a CPU's own PMU.

  // For counting.
  Tool tool = Tool::none;
  size_t position = 0;       // Which written event it came from. A wildcard or a hybrid machine makes several of one.
  std::string written_name;  // That event's name.
  std::string unit;
  double scale = 1;
  bool per_core = false;     // Summed over the threads of a core.
  bool per_package = false;  // Every CPU of a package gives the same count.
  bool is_snapshot = false;  // A level, not a running total.
};

using Plan = std::vector<PlannedEvent>;

// With no request, the event is `cycles:P`, or `cycles` if stacks are copied. It becomes a timer when it is opened on a
// machine without counters. Leaders start disabled, and one event carries the bits that follow maps and threads.
Result<Plan> plan_sampling(kernel::Kernel& kernel, const Selection& selection, const Sampling& sampling,
                           const Targets& targets, Notes& notes);

class Catalog;
Result<Plan> plan_counting(Catalog& catalog, const Selection& selection, const Targets& targets);

}  // namespace sonde::events
