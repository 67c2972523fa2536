// How the shim gets into a command.
#pragma once
#include <map>

#include "base/notes.h"

namespace sonde::capture {

// Fails if the program would not load it, or would not call it.
Result<> check_takes_shim(const std::string& program, Notes& notes);

// The path of a copy that outlasts this process, so that the command can go on starting programs. It is shared between
// runs.
Result<std::string> install_shim(const std::string& private_folder);

void add_shim_variables(const std::string& shim_path, std::map<std::string, std::string>& environment);

}  // namespace sonde::capture
