#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>

namespace sonde {
namespace {

// Repeats `step(done)` until `size` bytes have moved or a step moves none.
template <typename Step>
tl::expected<size_t, int> transfer(size_t size, Step step) {
  size_t done = 0;
  while (done < size) {
    const ssize_t moved = step(done);
    if (moved == 0) break;
    if (moved > 0) {
      done += moved;
    } else if (errno != EINTR) {
      return tl::unexpected(errno);
    }
  }
  return done;
}

tl::expected<void, int> require_all(tl::expected<size_t, int> written, size_t size) {
  if (!written) return tl::unexpected(written.error());
  if (*written < size) return tl::unexpected(ENOSPC);
  return {};
}

}  // namespace

void UniqueFd::reset(int fd) {
  if (fd_ >= 0) ::close(fd_);
  fd_ = fd;
}

Result<UniqueFd> open_regular_file(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return fail_errno("cannot open " + path, errno);
  UniqueFd fd;
  if (S_ISREG(status.st_mode)) {
    // The path may have been swapped for a FIFO since the first look.
    fd.reset(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    if (!fd || ::fstat(fd.get(), &status) != 0) return fail_errno("cannot open " + path, errno);
  }
  if (!S_ISREG(status.st_mode)) return fail("cannot open " + path, "it is not a regular file");
  return fd;
}

Result<std::string> read_file(const std::string& path) {
  const UniqueFd fd = SONDE_TRY(open_regular_file(path));
  auto text = read_to_end(fd.get());
  if (!text) return fail_errno("cannot read " + path, text.error());
  return *std::move(text);
}

tl::expected<void, int> read_in_pieces(int fd, const TakePiece& take) {
  std::array<std::byte, 64 << 10> piece;
  while (true) {
    const auto count = read_fully(fd, piece);
    if (!count) return tl::unexpected(count.error());
    if (!take(as_text(std::span(piece).first(*count))) || *count < piece.size()) return {};
  }
}

tl::expected<std::string, int> read_to_end(int fd) {
  std::string text;
  bool has_asked_size = false;
  const auto add = [&](std::string_view piece) {
    const bool is_second = !text.empty() && !std::exchange(has_asked_size, true);
    if (struct stat status{}; is_second && ::fstat(fd, &status) == 0) text.reserve(status.st_size);
    text += piece;
    return true;
  };
  return read_in_pieces(fd, add).map([&] { return std::move(text); });
}

Result<UniqueFd> make_temporary_file() {
  const char* setting = std::getenv("TMPDIR");
  const std::string folder = setting && *setting ? setting : "/var/tmp";
  std::string path = folder + "/sonde-XXXXXX";
  UniqueFd fd(::mkostemp(path.data(), O_CLOEXEC));
  if (!fd) return fail_errno("cannot make a temporary file in " + folder, errno, "set TMPDIR to a writable directory");
  ::unlink(path.c_str());
  return fd;
}

tl::expected<size_t, int> read_fully(int fd, std::span<std::byte> into) {
  return transfer(into.size(), [&](size_t done) { return ::read(fd, into.data() + done, into.size() - done); });
}

tl::expected<size_t, int> read_fully_at(int fd, std::span<std::byte> into, uint64_t offset) {
  return transfer(into.size(),
                  [&](size_t done) { return ::pread(fd, into.data() + done, into.size() - done, offset + done); });
}

tl::expected<void, int> write_fully(int fd, ByteSpan bytes) {
  const auto step = [&](size_t done) { return ::write(fd, bytes.data() + done, bytes.size() - done); };
  return require_all(transfer(bytes.size(), step), bytes.size());
}

tl::expected<void, int> write_fully_at(int fd, ByteSpan bytes, uint64_t offset) {
  const auto step = [&](size_t done) { return ::pwrite(fd, bytes.data() + done, bytes.size() - done, offset + done); };
  return require_all(transfer(bytes.size(), step), bytes.size());
}

}  // namespace sonde
