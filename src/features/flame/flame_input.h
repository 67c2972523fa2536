// What `flame` draws: a recording or folded stacks, told apart by their content.
#pragma once
#include "command/viewing/stack_options.h"

namespace sonde::features {

// "-" is standard input.
Result<profile::StackProfile> read_flame_input(const std::string& path, const command::StackOptions& options,
                                               Context& context);

}  // namespace sonde::features
