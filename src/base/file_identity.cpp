#include "base/file_identity.h"

#include <sys/stat.h>
#include <unistd.h>

#include <fmt/format.h>

#include "base/wall_time.h"

namespace sonde {

std::string file_version(const struct stat& status) {
  if (status.st_nlink == 0) return {};
  return fmt::format("{:x}-{:x}-{:x}-{:x}-{:x}", status.st_dev, status.st_ino, status.st_size,
                     nanoseconds_of(status.st_mtim), nanoseconds_of(status.st_ctim));
}

bool is_same_file(const std::string& one, const std::string& other) {
  const auto identify = [](const std::string& path, struct stat& status) {
    return (path == "-" ? ::fstat(STDIN_FILENO, &status) : ::stat(path.c_str(), &status)) == 0 &&
           (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));
  };
  struct stat first{}, second{};
  return identify(one, first) && identify(other, second) && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

}  // namespace sonde
