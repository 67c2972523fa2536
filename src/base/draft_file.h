// A file that gets its name only once it is worth having. Until then it has none, so that nothing is left behind and
// nothing is replaced, however the program ends. Where the file system cannot do that, as NFS, it has a hidden name.
#pragma once
#include <sys/types.h>

#include "base/file.h"

namespace sonde {

// Failures are errnos.
class DraftFile {
 public:
  // In the folder of `path`. The umask applies to `mode`.
  static tl::expected<DraftFile, int> create(const std::string& path, mode_t mode);
  DraftFile(DraftFile&& other) noexcept
      : fd_(std::move(other.fd_)), hidden_path_(std::exchange(other.hidden_path_, {})) {}
  ~DraftFile();

  int fd() const { return fd_.get(); }  // Stays open after the file is named.

  // One of these, once, with a path in that folder.
  tl::expected<void, int> name_if_free(const std::string& path);  // Or else EEXIST.
  tl::expected<void, int> replace(const std::string& path);

 private:
  DraftFile() = default;

  UniqueFd fd_;
  std::string hidden_path_;
};

}  // namespace sonde
