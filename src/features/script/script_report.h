// perf's scripts that sonde has built in.
#pragma once
#include "command/command.h"

namespace sonde::features {

// The words are the name of one of perf's scripts, and then its options.
Result<Exit> run_script_report(std::span<const std::string> words, Context& context);

}  // namespace sonde::features
