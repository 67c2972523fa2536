// What `flame` draws: a recording or folded stacks, told apart by their content.
#pragma once
#include "commands/stack_options.h"

namespace sonde::commands {

// "-" is standard input.
Result<analysis::StackProfile> read_flame_input(const std::string& path, const StackOptions& options, Context& context);

}  // namespace sonde::commands
