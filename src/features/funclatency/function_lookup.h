// From the names that were typed to their probes.
#pragma once
#include "probe/call_probes.h"

namespace sonde::features {

constexpr size_t max_timed_functions = 32;

// Where to look, in this order: in `file` alone; in the process's or the command's program and libraries; in the
// kernel.
struct FunctionHomes {
  std::optional<std::string> file;
  std::optional<int> pid;
  std::optional<std::string> program;
};

Result<std::vector<probe::TimedFunction>> find_timed_functions(std::span<const std::string> names,
                                                               const FunctionHomes& homes, probe::Workspace& workspace);

}  // namespace sonde::features
