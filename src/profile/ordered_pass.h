// A pass for analyses in which each record depends on all before it. The other workers sort the next windows meanwhile.
#pragma once
#include "resolve/recording.h"

namespace sonde::profile {

// Calls `visit(record, worker)` by time, one at a time. `goes_on()` is asked now and then.
template <typename Visit, typename GoesOn>
Result<> visit_in_order(resolve::Recording& recording, Visit visit, GoesOn goes_on) {
  std::vector<resolve::Records> windows(recording.worker_count());
  return recording.run(
      {.take = [&](resolve::Records records, resolve::Worker& worker) { windows[worker.index] = records; },
       .finish_in_order =
           [&](resolve::Worker& worker) {
             for (const perfdata::OrderedRecord& record : windows[worker.index]) visit(record, worker);
             return goes_on();
           }});
}

}  // namespace sonde::profile
