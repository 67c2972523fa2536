// The probes that one command line removes and adds.
#pragma once
#include "base/output.h"
#include "probe/definitions.h"

namespace sonde::probe {

struct Change {
  std::vector<std::string> removed;  // Filters, as find_probes takes them.
  std::vector<PlannedEvent> added;
  bool force = false;  // A name that is taken gets a number.
  bool dry_run = false;
};

// Everything is worked out before anything is removed or added. `out` is told of each event.
Result<> apply_change(kernel::Kernel& kernel, Change change, Output& out, Notes& notes);

}  // namespace sonde::probe
