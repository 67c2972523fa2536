// perf's scripts that sonde has built in.
#pragma once
#include "commands/command.h"

namespace sonde::commands {

// The words are the name of one of perf's scripts, and then its options.
Result<Exit> run_script_report(std::span<const std::string> words, Context& context);

}  // namespace sonde::commands
