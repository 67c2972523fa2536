// Opens a plan on its targets, changing what the kernel refuses as the table of fallbacks allows.
#pragma once
#include "events/plan.h"

namespace sonde::events {

// One event, opened in one place.
struct Counter {
  UniqueFd fd;
  uint64_t id = 0;
  int cpu = kernel::any_cpu;
  int tid = kernel::any_thread;
  // On the leader of an inherited group that counts: a dummy last member, through which the whole group is read. The
  // kernel refuses that while a child's copy of the group is incomplete, so the events themselves read singly.
  UniqueFd group_reader;
};

struct OpenedEvent : PlannedEvent {  // As it was opened, after the fallbacks.
  std::vector<Counter> counters;     // Empty for a tool event, and for one that failed.
  std::optional<Error> failure;      // Only under Unsupported::keep.
};

struct OpenedEvents {
  std::vector<OpenedEvent> events;

  // For a recording's header.
  std::vector<perfdata::Event> described() const;
  std::vector<perfdata::EventGroup> groups() const;

  // The tracking event, once on, stays on. `start_tracking` turns on that one alone.
  Result<> set_enabled(kernel::Kernel& kernel, bool enabled) const;
  Result<> start_tracking(kernel::Kernel& kernel) const;
  // Turns on those that an exec will not.
  Result<> start(kernel::Kernel& kernel) const;
};

// What to do with an event that this machine lacks.
enum class Unsupported { fail, keep };

// Raises the limit on open files as needed, and leaves out threads that have ended, failing only if all have. What was
// given up is said in `notes`. Filters are set, and nothing counts yet.
Result<OpenedEvents> open_plan(kernel::Kernel& kernel, Plan plan, const Targets& targets, Notes& notes,
                               Unsupported unsupported = Unsupported::fail);

// For --dry-run: the events as they would be opened. If the kernel is a replay, nothing is opened, and the fallbacks
// that its files show to be needed are applied. A thread of `targets` may be kernel::this_thread.
Result<OpenedEvents> rehearse_plan(kernel::Kernel& kernel, Plan plan, const Targets& targets, Notes& notes);

}  // namespace sonde::events
