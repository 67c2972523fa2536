#include "command/result_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include <fmt/format.h>

#include "base/file_identity.h"
#include "perfdata/writing/output_file.h"

namespace sonde::command {

Result<> check_is_no_input(const std::string& path, std::span<const std::string> inputs) {
  if (path == "-") return {};
  const std::string folder = std::filesystem::path(path).parent_path();
  for (const std::string& input : inputs) {
    // `record --threads` makes a folder of data, data.0 and so on.
    const bool is_part = std::filesystem::path(path).stem() == "data" && is_same_file(folder, input);
    if (is_part || is_same_file(path, input))
      return fail(fmt::format("cannot write '{}'", path), "it is also the input", "name another file");
  }
  return {};
}

Result<ResultFile> ResultFile::open(const std::string& path, std::span<const std::string> inputs, Previous previous) {
  ResultFile file(path, names_descriptor(path) ? Previous::append : previous);
  if (path == "-") return file;
  SONDE_TRY(check_is_no_input(path, inputs));
  if (file.previous_ == Previous::keep_as_old) {
    SONDE_TRY(check_is_no_input(path + ".old", inputs));
  } else if (perfdata::is_recording(path)) {
    return fail(fmt::format("cannot write '{}'", path), "it is a recording", "name another file, or remove it first");
  }
  const bool appends = file.previous_ == Previous::append;
  if (struct stat status{}; !appends && ::lstat(path.c_str(), &status) != 0 && errno == ENOENT) {
    auto draft = DraftFile::create(path, 0666);
    if (!draft) return file.cannot_write(draft.error());
    file.draft_.emplace(*std::move(draft));
    file.target_ = path;
    return file;
  }
  file.fd_.reset(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | (appends ? O_APPEND : 0), 0666));
  if (!file.fd_) return file.cannot_write(errno);
  if (!appends) file.draft_replacement();
  return file;
}

// Makes no draft for a file that cannot be replaced by its like: a pipe, a mount point, or one in another's folder.
void ResultFile::draft_replacement() {
  struct statx old{};
  if (::statx(fd_.get(), "", AT_EMPTY_PATH, STATX_BASIC_STATS, &old) != 0 || !S_ISREG(old.stx_mode) ||
      (old.stx_attributes & STATX_ATTR_MOUNT_ROOT)) {
    return;
  }
  std::error_code unknown;
  target_ = std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", fd_.get()), unknown);
  auto draft = DraftFile::create(target_, S_IRUSR | S_IWUSR);
  if (draft && ::fchown(draft->fd(), old.stx_uid, old.stx_gid) == 0 && ::fchmod(draft->fd(), old.stx_mode) == 0)
    draft_.emplace(*std::move(draft));
}

Result<> ResultFile::start() {
  if (std::exchange(is_started_, true) || previous_ == Previous::append || is_standard_output()) return {};
  if (!draft_) {
    // Pipes and devices have no length.
    return ::ftruncate(fd(), 0) == 0 || errno == EINVAL ? Result<>() : cannot_write(errno);
  }
  if (struct stat old{}; previous_ == Previous::keep_as_old && ::fstat(fd_.get(), &old) == 0 && old.st_size > 0) {
    if (::rename(target_.c_str(), (target_ + ".old").c_str()) != 0) return cannot_write(errno);
  }
  const auto replaced = draft_->replace(target_);
  return replaced ? Result<>() : cannot_write(replaced.error());
}

Result<> ResultFile::write(Context& context, const std::function<Result<>(Output&)>& produce) {
  if (is_standard_output()) return produce(context.out);
  if (!draft_) SONDE_TRY(start());
  Output out(fd());
  SONDE_TRY(produce(out));
  if (const Result<> flushed = out.flush(); !flushed)
    return fail(fmt::format("cannot write '{}'", path_), flushed.error().why, flushed.error().remedy);
  return start();
}

Failure ResultFile::cannot_write(int error_number) const {
  return fail_errno(fmt::format("cannot write '{}'", path_), error_number, "name another file");
}

}  // namespace sonde::command
