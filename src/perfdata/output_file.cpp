#include "perfdata/output_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fmt/format.h>

namespace sonde::perfdata {

std::string output_path_or_default(const std::optional<std::string>& named) {
  struct stat output{};
  return named.value_or(::fstat(STDOUT_FILENO, &output) == 0 && S_ISFIFO(output.st_mode) ? "-" : "perf.data");
}

Result<OutputFile> OutputFile::create(const std::string& path) {
  OutputFile file(path);
  const std::string what = fmt::format("cannot write {}", file.name());
  const std::string elsewhere = "name another file with -o";
  struct stat previous{};
  const bool exists = path != "-" && ::stat(path.c_str(), &previous) == 0;
  const bool is_stored = S_ISREG(previous.st_mode) || S_ISDIR(previous.st_mode);
  // perf --threads leaves a folder, which is moved aside like any recording. Other folders are the user's own.
  if (S_ISDIR(previous.st_mode) &&
      ::access((path + "/data").c_str(), F_OK) + ::access((path + "/data.0").c_str(), F_OK)) {
    return fail(what, "it is a folder", elsewhere);
  }

  if (path == "-") {
    if (::isatty(STDOUT_FILENO))
      return fail(what, "it is a terminal", "pipe the recording into a program, or " + elsewhere);
    file.fd_.reset(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  } else if (exists && is_stored && previous.st_size > 0) {
    std::string draft = path + ".XXXXXX";
    file.fd_.reset(::mkostemp(draft.data(), O_CLOEXEC));
    if (file.fd_) file.uncommitted_path_ = draft;
  } else {
    file.fd_.reset(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, S_IRUSR | S_IWUSR));
    if (file.fd_ && !exists) file.uncommitted_path_ = path;
    if (file.fd_ && is_stored) ::fchmod(file.fd(), S_IRUSR | S_IWUSR);
  }
  if (!file.fd_) return fail_errno(what, errno, elsewhere);
  file.is_pipe_ = path == "-" || ::lseek(file.fd(), 0, SEEK_CUR) < 0;
  return file;
}

OutputFile::OutputFile(OutputFile&& other) noexcept
    : path_(std::move(other.path_)),
      uncommitted_path_(std::exchange(other.uncommitted_path_, {})),
      fd_(std::move(other.fd_)),
      is_pipe_(other.is_pipe_),
      may_give_up_(std::move(other.may_give_up_)),
      inherited_flags_(std::exchange(other.inherited_flags_, -1)) {}

OutputFile::~OutputFile() {
  if (!uncommitted_path_.empty()) ::unlink(uncommitted_path_.c_str());
  if (inherited_flags_ >= 0) ::fcntl(fd(), F_SETFL, inherited_flags_);
}

Result<> OutputFile::commit() {
  const std::string draft = std::exchange(uncommitted_path_, {});
  if (draft.empty() || draft == path_) return {};
  const std::string old = path_ + ".old";
  ::unlink(old.c_str());  // A folder cannot be renamed over a file.
  if ((::rename(path_.c_str(), old.c_str()) != 0 && errno != ENOENT) || ::rename(draft.c_str(), path_.c_str()) != 0) {
    uncommitted_path_ = draft;
    return fail_errno(fmt::format("cannot move the previous {} to '{}'", name(), old), errno,
                      "remove one of them, or name another file with -o");
  }
  return {};
}

Result<> OutputFile::rename(const std::string& path) {
  if (::rename(path_.c_str(), path.c_str()) != 0)
    return fail_errno(fmt::format("cannot rename {} to '{}'", name(), path), errno);
  path_ = path;
  return {};
}

void OutputFile::give_up_on_stall_if(std::function<bool()> is_wanted) {
  may_give_up_ = std::move(is_wanted);
  inherited_flags_ = ::fcntl(fd(), F_GETFL);
  ::fcntl(fd(), F_SETFL, inherited_flags_ | O_NONBLOCK);
}

tl::expected<void, int> OutputFile::write(ByteSpan bytes) const {
  if (!may_give_up_) return write_fully(fd(), bytes);
  constexpr int look_interval_ms = 100, most_idle_looks = 20;
  for (int idle_looks = 0; !bytes.empty();) {
    const ssize_t written = ::write(fd(), bytes.data(), bytes.size());
    if (written < 0 && errno != EAGAIN && errno != EINTR) return tl::unexpected(errno);
    if (written > 0) {
      bytes = bytes.subspan(written);
      idle_looks = 0;
    } else if (pollfd room{.fd = fd(), .events = POLLOUT}; ::poll(&room, 1, look_interval_ms) == 0) {
      idle_looks += may_give_up_();
      if (idle_looks >= most_idle_looks) return tl::unexpected(ETIMEDOUT);
    }
  }
  return {};
}

std::string OutputFile::name() const { return path_ == "-" ? "standard output" : fmt::format("'{}'", path_); }

}  // namespace sonde::perfdata
