#include "features/flame/flame_input.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include <fmt/format.h>

#include "base/file.h"
#include "profile/stacks/stack_folding.h"

namespace sonde::features {
namespace {

// Recordings, archives and compressed files all have a NUL near their start.
bool starts_as_text(int fd) {
  std::array<std::byte, 4096> bytes;
  const std::string_view start = as_text(std::span(bytes).first(read_fully_at(fd, bytes, 0).value_or(0)));
  return !start.empty() && start.find('\0') == start.npos && !start.starts_with("PERFILE") &&
         !start.starts_with("2ELIFREP");
}

bool starts_as_utf16(int fd) {
  std::array<std::byte, 2> mark{};
  std::ignore = read_fully_at(fd, mark, 0);
  return as_text(mark) == "\xff\xfe" || as_text(mark) == "\xfe\xff";
}

// A pipe's start cannot be looked at and then read again.
Result<UniqueFd> copy_of_stream(const std::string& path) {
  const std::string what = fmt::format("cannot read '{}'", path);
  const UniqueFd stream(path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!stream) return fail_errno(what, errno);
  if (::isatty(stream.get()))
    return fail(what, "it is a terminal", "pipe a recording or folded stacks in, or name a file with -i");
  UniqueFd copy = SONDE_TRY(make_temporary_file());
  for (Bytes buffer(1 << 20);;) {
    const auto size = read_fully(stream.get(), buffer);
    if (!size) return fail_errno(what, size.error());
    if (const auto written = write_fully(copy.get(), std::span(buffer).first(*size)); !written)
      return fail_errno("cannot keep a copy of the input", written.error(), "set TMPDIR to a folder with room");
    if (*size < buffer.size()) return copy;
  }
}

}  // namespace

Result<profile::StackProfile> read_flame_input(const std::string& path, const command::StackOptions& options,
                                               Context& context) {
  std::error_code ignored;
  const bool is_stream = path == "-" || std::filesystem::is_fifo(path, ignored);
  const Result<UniqueFd> file = is_stream ? copy_of_stream(path) : open_regular_file(path);
  if (!file && is_stream) return Failure(file.error());
  const std::string name = path == "-" ? "standard input" : path;
  if (struct stat status{}; is_stream && ::fstat(file->get(), &status) == 0 && status.st_size == 0)
    return fail(fmt::format("cannot draw {}", name), "it is empty", "name a recording with -i FILE");
  const std::string readable = is_stream ? fmt::format("/proc/self/fd/{}", file->get()) : path;
  if (file && starts_as_utf16(file->get())) return fail("cannot draw " + name, "it is UTF-16 text", "save it as UTF-8");
  if (!file || !starts_as_text(file->get())) return options.read_recording(readable, context);
  SONDE_TRY(options.check_suits_folded(name));
  return profile::parse_folded(SONDE_TRY(read_file(readable)), name);
}

}  // namespace sonde::features
