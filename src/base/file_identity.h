// Which file a path leads to.
#pragma once
#include <string>
#include <string_view>

namespace sonde {

// Whether both lead to one regular file or folder. "-" is standard input.
bool is_same_file(const std::string& one, const std::string& other);

// As /dev/stdout does. Whoever opened that file expects it to stay under its name.
inline bool names_descriptor(std::string_view path) {
  return path.starts_with("/dev/std") || path.starts_with("/dev/fd/") || path.starts_with("/proc/");
}

}  // namespace sonde
