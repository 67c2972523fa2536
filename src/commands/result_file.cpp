#include "commands/result_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include <fmt/format.h>

namespace sonde::commands {

Result<ResultFile> ResultFile::open(const std::string& path, std::span<const std::string> inputs) {
  ResultFile file(path);
  if (path == "-") return file;
  const std::string what = fmt::format("cannot write '{}'", path);
  std::error_code ignored;
  for (const std::string& input : inputs) {
    if (std::filesystem::equivalent(path, input, ignored))
      return fail(what, "it is also the input", "name another file");
  }
  const bool is_new = !std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
  file.fd_.reset(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, 0666));
  if (!file.fd_) return fail_errno(what, errno, "name another file");
  file.is_unfinished_ = is_new;
  return file;
}

ResultFile::ResultFile(ResultFile&& other) noexcept
    : path_(std::move(other.path_)),
      fd_(std::move(other.fd_)),
      is_unfinished_(std::exchange(other.is_unfinished_, false)) {}

ResultFile::~ResultFile() {
  if (is_unfinished_) ::unlink(path_.c_str());
}

Result<> ResultFile::write(Context& context, const std::function<Result<>(Output&)>& produce) {
  if (is_standard_output()) return produce(context.out);
  const std::string what = fmt::format("cannot write '{}'", path_);
  // Pipes and devices have no length.
  if (::ftruncate(fd_.get(), 0) != 0 && errno != EINVAL) return fail_errno(what, errno);
  Output out(fd_.get());
  SONDE_TRY(produce(out));
  if (const Result<> flushed = out.flush(); !flushed) return fail(what, flushed.error().why, flushed.error().remedy);
  is_unfinished_ = false;
  return {};
}

}  // namespace sonde::commands
