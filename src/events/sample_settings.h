// The names of branch kinds and registers. Errors are those for an option's handler.
#pragma once
#include <string_view>

#include "base/result.h"

namespace sonde::events {

// Such as "any_call,u". With only privilege levels, any branch is taken.
Result<uint64_t> parse_branch_kinds(std::string_view text);

// The mask for a list of names such as "ax,sp". An empty list means every register that can be sampled.
Result<uint64_t> parse_registers(std::string_view architecture, std::string_view names);

}  // namespace sonde::events
