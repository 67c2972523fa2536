// Searches a whole program for the ways in which an address can be reached.
#pragma once
#include <functional>

#include "probe/code/machine_code.h"

namespace sonde::probe {

// Bytes that only look like a pointer or an instruction count as one.

// Also true if the address is exported.
bool may_be_pointed_at(const MachineCode& code, LinkAddress address);
// False only if every instruction that names the address passes `is_known`, which is given some address within it.
bool is_named_by_others(const MachineCode& code, LinkAddress address, const std::function<bool(LinkAddress)>& is_known);

}  // namespace sonde::probe
