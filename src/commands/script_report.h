// Commands that lead to other commands.
#pragma once
#include "commands/command.h"

namespace sonde::commands {

// The words are those after the command's name.
Result<Exit> run_another(const CommandInfo& info, std::span<const std::string> words, Context& context);

// The words are the name of one of perf's scripts, and then its options.
Result<Exit> run_script_report(std::span<const std::string> words, Context& context);

}  // namespace sonde::commands
