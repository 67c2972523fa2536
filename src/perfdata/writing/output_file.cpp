#include "perfdata/writing/output_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fmt/format.h>

#include "base/file_identity.h"
#include "perfdata/file_header.h"

namespace sonde::perfdata {
namespace {

// False only if somebody else holds it: a file system without locks must not stop a recording.
bool lock_recording(int fd) { return ::flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

// For writing where that is allowed, as NFS locks nothing else.
UniqueFd open_to_lock(const std::string& path) {
  constexpr int flags = O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
  UniqueFd fd(::open(path.c_str(), O_RDWR | flags));
  return fd ? std::move(fd) : UniqueFd(::open(path.c_str(), O_RDONLY | flags));
}

}  // namespace

std::string output_path_or_default(const std::optional<std::string>& named) {
  struct stat output{};
  return named.value_or(::fstat(STDOUT_FILENO, &output) == 0 && S_ISFIFO(output.st_mode) ? "-" : "perf.data");
}

bool is_recording(const std::string& path) {
  const Result<UniqueFd> file = open_regular_file(path);
  std::array<std::byte, pipe_header_size> start{};
  return file && read_fully(file->get(), start) && read_signature(start, path);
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
    return fail(what, "it is a directory", elsewhere);
  }

  if (is_stored && previous.st_size > 0 && names_descriptor(path)) return fail(what, "it is not empty", elsewhere);

  struct stat link{};
  if (path == "-") {
    if (::isatty(STDOUT_FILENO))
      return fail(what, "it is a terminal", "pipe the recording into a program, or " + elsewhere);
    file.fd_.reset(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  } else if (exists ? is_stored && previous.st_size > 0 : ::lstat(path.c_str(), &link) != 0 && errno == ENOENT) {
    auto draft = DraftFile::create(path, S_IRUSR | S_IWUSR);
    if (!draft) return fail_errno(what, draft.error(), elsewhere);
    file.draft_.emplace(*std::move(draft));
    if (exists) {
      file.previous_inode_ = previous.st_ino;
      file.previous_ = open_to_lock(path);
    }
  } else {
    file.fd_.reset(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, S_IRUSR | S_IWUSR));
  }
  if (file.fd() < 0) return fail_errno(what, errno, elsewhere);
  file.is_pipe_ = path == "-" || ::lseek(file.fd(), 0, SEEK_CUR) < 0;
  if (file.is_pipe_ || (exists && !is_stored)) return file;
  if (!lock_recording(file.fd()) || (file.previous_ && !lock_recording(file.previous_.get())))
    return fail(what, "another recorder is writing it", "wait for that one to end, or " + elsewhere);
  ::fchmod(file.fd(), S_IRUSR | S_IWUSR);
  return file;
}

OutputFile::OutputFile(OutputFile&& other) noexcept
    : path_(std::move(other.path_)),
      draft_(std::move(other.draft_)),
      fd_(std::move(other.fd_)),
      previous_(std::move(other.previous_)),
      previous_inode_(other.previous_inode_),
      is_committed_(other.is_committed_),
      is_pipe_(other.is_pipe_),
      may_give_up_(std::move(other.may_give_up_)),
      inherited_flags_(std::exchange(other.inherited_flags_, -1)) {}

OutputFile::~OutputFile() {
  if (inherited_flags_ >= 0) ::fcntl(fd(), F_SETFL, inherited_flags_);
}

// Anything else that has the name by now is the work of another recorder, and stays.
Result<> OutputFile::move_previous_aside() const {
  struct stat present{};
  if (!previous_inode_ || ::stat(path_.c_str(), &present) != 0 || present.st_ino != previous_inode_) return {};
  const std::string old = path_ + ".old";
  if (const UniqueFd older = open_to_lock(old); older && !is_same_file(old, path_) && !lock_recording(older.get()))
    return fail(fmt::format("cannot move the previous {} to '{}'", name(), old), "another recorder is writing that");
  ::unlink(old.c_str());  // A folder cannot be renamed over a file.
  if (::rename(path_.c_str(), old.c_str()) == 0 || errno == ENOENT) return {};
  return fail_errno(fmt::format("cannot move the previous {} to '{}'", name(), old), errno,
                    "remove one of them, or name another file with -o");
}

Result<> OutputFile::commit(Notes& notes) {
  if (!draft_ || std::exchange(is_committed_, true)) return {};
  SONDE_TRY(move_previous_aside());
  previous_.reset();
  const std::string wanted = path_;
  for (int number = 1;; ++number) {
    const auto named = draft_->name_if_free(path_);
    if (named) break;
    if (named.error() != EEXIST) return fail_errno(fmt::format("cannot write {}", name()), named.error());
    path_ = fmt::format("{}.{}", wanted, number);
  }
  if (path_ != wanted) {
    notes.warn({fmt::format("writing {} instead of '{}'", name(), wanted), "another recorder has just taken that name",
                "give each recorder its own file with -o"});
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
  constexpr int look_interval_ms = 100, max_idle_looks = 20;
  for (int idle_looks = 0; !bytes.empty();) {
    const ssize_t written = ::write(fd(), bytes.data(), bytes.size());
    if (written < 0 && errno != EAGAIN && errno != EINTR) return tl::unexpected(errno);
    if (written > 0) {
      bytes = bytes.subspan(written);
      idle_looks = 0;
    } else if (pollfd room{.fd = fd(), .events = POLLOUT}; ::poll(&room, 1, look_interval_ms) == 0) {
      idle_looks += may_give_up_();
      if (idle_looks >= max_idle_looks) return tl::unexpected(ETIMEDOUT);
    }
  }
  return {};
}

std::string OutputFile::name() const { return path_ == "-" ? "standard output" : fmt::format("'{}'", path_); }

}  // namespace sonde::perfdata
