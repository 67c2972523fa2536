// An event as a recording describes it.
#pragma once
#include <string>
#include <vector>

#include "perfdata/attr.h"

namespace sonde::perfdata {

struct Event {
  Attr attr;
  std::string name;
  std::vector<uint64_t> ids;  // One for each time that it was opened. Records name their event by these.

  // For a recording that measures no event, as those of `sched stats`.
  static Event stand_in() { return {{.type = event_type::software, .config = software_event::dummy}, "dummy"}; }
};

// Events that were scheduled together. The members follow their leader.
struct EventGroup {
  std::string name;  // "{anon_group}" if it has none.
  uint32_t leader = 0;
  uint32_t size = 0;
};

// A name such as "cycles:u", for an event whose file stores none.
std::string name_from_attr(const Attr& attr);

}  // namespace sonde::perfdata
