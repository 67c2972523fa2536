// The instructions by which a call leaves a function of a program. A call that returns passes exactly one of them.
#pragma once
#include "probe/code/machine_code.h"
#include "probe/debug_info/source_lines.h"

namespace sonde::probe {

struct Exits {
  std::vector<LinkAddress> returns;
  std::vector<LinkAddress> tail_calls;  // The function has no result yet at these.
  std::string first_callee;             // Of those, for messages.
  std::string doubt;                    // Why probes on them would not count every return once. Empty if they would.
};

// With those of its cold parts, and of functions that nothing but its own jumps can reach.
Exits find_exits(MachineCode& code, const Site& entry);

// The instructions that the function returns to, however it ends, and that nothing else leads to.
struct PlacesAfterCalls {
  std::vector<LinkAddress> places;
  bool is_complete = false;  // Every call returns to one of them.
};
PlacesAfterCalls find_places_after_calls(MachineCode& code, LinkAddress entry);

}  // namespace sonde::probe
