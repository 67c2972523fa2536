// Which file a path leads to.
#pragma once
#include <string>
#include <string_view>

struct stat;

namespace sonde {

// Differs for another file, and after any change to this one. Empty for a file without a name, which will not last.
std::string file_version(const struct stat& status);

// Whether both lead to one regular file or folder. "-" is standard input.
bool is_same_file(const std::string& one, const std::string& other);

// As /dev/stdout does. Whoever opened that file expects it to stay under its name.
inline bool names_descriptor(std::string_view path) {
  return path.starts_with("/dev/std") || path.starts_with("/dev/fd/") || path.starts_with("/proc/");
}

}  // namespace sonde
