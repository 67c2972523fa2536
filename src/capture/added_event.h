// For a CaptureFeature that listens to an event of its own.
#pragma once
#include "events/plan.h"

namespace sonde::capture {

struct AddedEvent {
  std::string_view name;
  uint32_t type = perfdata::event_type::software;  // Or tracepoint.
  uint64_t config = 0;
  bool has_callchain = true;
  uint32_t stack_copy = 0;  // The bytes to unwind. With none, the kernel follows frame pointers.
};

// Appends one that is sampled at every occurrence, on the threads and by the clock of the plan's first event.
perfdata::Attr& add_event(kernel::Kernel& kernel, const AddedEvent& added, events::Plan& plan);

}  // namespace sonde::capture
