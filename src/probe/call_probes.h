// The probes by which the calls of a function are timed, placed so that they cost little and cannot harm the program.
#pragma once
#include "kernel/bpf/call_timer_types.h"
#include "probe/syntax.h"
#include "probe/workspace.h"

namespace sonde::probe {

// One event of the kernel's.
struct CallProbe {
  enum class Role { entry, on_return, after_return, kernel_return_probe };

  Role role = Role::entry;
  uint16_t frame_size = 0;  // See CallProbeCookie.
  bool loops_to_entry = false;
  std::vector<std::string> places;
};

struct TimedFunction {
  std::string name;
  std::string file;  // Empty for the kernel.
  CallKey key = by_stack;
  std::vector<CallProbe> probes;
  bool entry_is_stepped = false;  // The kernel cannot emulate that instruction, which is several times slower.

  bool has_return_probe() const {
    return std::ranges::count(probes, CallProbe::Role::kernel_return_probe, &CallProbe::role) > 0;
  }
};

// One for each function that a glob matches. `is_alone` if no other function is timed, whose stacks a return probe
// would cut.
Result<std::vector<TimedFunction>> plan_timed_functions(Workspace& workspace, const TargetName& target,
                                                        const ProbePoint& place, bool is_alone);

// From one SDT marker to another. Without `end`, that is the one named like `start`, but with "done", "end" or
// "return".
Result<TimedFunction> plan_timed_markers(Workspace& workspace, const TargetName& target, const ProbePoint& start,
                                         const std::optional<ProbePoint>& end);

}  // namespace sonde::probe
