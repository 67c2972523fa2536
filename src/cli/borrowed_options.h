// For a command that takes options from the table of another.
#pragma once
#include "cli/options.h"

namespace sonde::cli {

// An inherited option loses its letter to one of `own`, and its place to one of the same name.
OptionTable overriding(const OptionTable& own, OptionTable inherited);

// The options of these long names. A letter stays only where it is written, as in "s:sort".
OptionTable picked_options(const OptionTable& table, std::string_view words);

}  // namespace sonde::cli
