// The files of a running process that sees others than we do under the same paths.
#pragma once
#include <cstdint>
#include <string>

namespace sonde::store {

// "/proc/PID/root". Empty if the process has our root and our mounts, is gone, or is closed to us.
std::string container_root(int32_t pid);

// Our path to what a process with that root finds at `path`. The kernel would start an absolute link from our own root.
std::string path_in_container(const std::string& root, const std::string& path);

}  // namespace sonde::store
