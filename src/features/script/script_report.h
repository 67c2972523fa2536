// `script report`: perf's scripts by name, two of which sonde has built in.
#pragma once
#include "command/command.h"

namespace sonde::features {

// The words are the name of one of perf's scripts, and then its options. They may name another input.
Result<Exit> run_script_report(std::span<const std::string> words, const std::string& input, Context& context);

}  // namespace sonde::features
