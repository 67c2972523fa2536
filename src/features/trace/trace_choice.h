// What -e, -F and --syscalls ask `trace` to show.
#pragma once
#include <functional>

#include "events/settings.h"
#include "tracepoints/syscalls/syscall_table.h"

namespace sonde::features {

struct TraceRequests {
  std::vector<events::EventRequest> lists;  // Of system calls and events, mixed.
  std::optional<bool> syscalls;
  bool minor_faults = false;
  bool major_faults = false;
};

struct TraceChoice {
  tracepoints::SyscallSet calls;
  std::vector<events::EventRequest> events;  // One each, and the faults among them.
};

// Says whether a word without a colon or a slash, which names no system call, is an event.
using IsEventName = std::function<bool(const std::string& word)>;

// All calls are chosen if nothing else is asked for, or under --syscalls.
Result<TraceChoice> choose_trace_events(const TraceRequests& requests, const tracepoints::SyscallTable& table,
                                        const IsEventName& is_event);

}  // namespace sonde::features
