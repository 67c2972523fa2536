// Which file -x means. A process in a container sees other files under the same paths.
#pragma once
#include <optional>
#include <string>

#include "base/result.h"

namespace sonde::probe {

struct ProgramPath {
  std::string path;    // By which this process, and so the kernel, reaches the file.
  std::string root;    // "/proc/PID/root" for a file of another process, or else empty.
  std::string inside;  // The path below that root.
};

// `typed` is a path, or the name of a program in PATH. With a process, it is as that one would take it.
Result<ProgramPath> find_program_path(const std::string& typed, std::optional<uint32_t> process);

}  // namespace sonde::probe
