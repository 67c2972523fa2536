// What each event of a stream is to `trace`, and where its samples hold what that needs.
#pragma once
#include "perfdata/event_table.h"
#include "tracepoints/formats.h"

namespace sonde::features {

struct EventRole {
  enum class Kind {
    ignored,
    entry,
    exit,
    copy,         // From kernel/argument_copier.h.
    probed_path,  // From a vfs_getname probe.
    exec_path,
    minor_fault,
    major_fault,
    runtime,  // From sched_stat_runtime, for --sched.
    other,
  };
  Kind kind = Kind::ignored;
  bool has_lines = false;  // Apart from those of calls.
  const tracepoints::Tracepoint* tracepoint = nullptr;
  const tracepoints::Field* number = nullptr;  // Of the call.
  const tracepoints::Field* value = nullptr;   // The arguments, the result or the path.
};

// One for each event. The roles point into `formats`.
std::vector<EventRole> assign_roles(const perfdata::EventTable& events, const tracepoints::Formats& formats);

}  // namespace sonde::features
