// The program and the libraries in which a function is looked for when no file is named.
#pragma once
#include "kernel/kernel.h"
#include "probe/names.h"

namespace sonde::probe {

// As the process names them, with its program first.
Result<std::vector<std::string>> list_loaded_files(kernel::Kernel& kernel, int pid);
// The program, and those of the libraries that it needs that can be found.
Result<std::vector<std::string>> list_needed_files(const std::string& program);

// By its own symbols alone, so that no debug file is fetched. The path is as that process, if any, names it.
bool has_function(const std::string& path, std::optional<uint32_t> pid, const NamePattern& function);
bool has_markers(const std::string& path, std::optional<uint32_t> pid);

}  // namespace sonde::probe
