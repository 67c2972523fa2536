#include "base/draft_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>

#include <fmt/format.h>

namespace sonde {
namespace {

// With its slash, or else empty.
std::string folder_of_draft(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

std::string hidden_path_beside(const std::string& path) {
  return fmt::format("{}.sonde-draft-{:08x}", folder_of_draft(path), std::random_device()());
}

}  // namespace

tl::expected<DraftFile, int> DraftFile::create(const std::string& path, mode_t mode) {
  if (path.empty()) return tl::unexpected(ENOENT);
  DraftFile draft;
  draft.fd_.reset(::open((folder_of_draft(path) + ".").c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, mode));
  // Only procfs can give it a name.
  if (draft.fd_ && ::access("/proc/self/fd", F_OK) == 0) return draft;
  const std::string hidden = hidden_path_beside(path);
  draft.fd_.reset(::open(hidden.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode));
  if (!draft.fd_) return tl::unexpected(errno);
  draft.hidden_path_ = hidden;
  return draft;
}

DraftFile::~DraftFile() {
  if (!hidden_path_.empty()) ::unlink(hidden_path_.c_str());
}

tl::expected<void, int> DraftFile::name_if_free(const std::string& path) {
  if (!hidden_path_.empty()) {
    struct stat taken{};
    return ::lstat(path.c_str(), &taken) == 0 ? tl::unexpected(EEXIST) : replace(path);
  }
  const std::string self = fmt::format("/proc/self/fd/{}", fd());
  if (::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) != 0) return tl::unexpected(errno);
  return {};
}

tl::expected<void, int> DraftFile::replace(const std::string& path) {
  if (hidden_path_.empty()) {
    std::string hidden = hidden_path_beside(path);
    if (const auto named = name_if_free(hidden); !named) return named;
    hidden_path_ = std::move(hidden);
  }
  if (::rename(hidden_path_.c_str(), path.c_str()) != 0) return tl::unexpected(errno);
  hidden_path_.clear();
  return {};
}

}  // namespace sonde
