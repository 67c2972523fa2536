// File descriptors, and whole reads and writes.
#pragma once
#include <functional>
#include <string>
#include <utility>

#include "base/bytes.h"
#include "base/result.h"

namespace sonde {

class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(other.release()) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~UniqueFd() { reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }
  void reset(int fd = -1);

 private:
  int fd_ = -1;
};

// Refuses devices and FIFOs without opening them, so it is safe on a path that came from a recording.
Result<UniqueFd> open_regular_file(const std::string& path);

// Also reads files that report no size, as in procfs and sysfs.
Result<std::string> read_file(const std::string& path);

// Gives `take` all that is left to read of it, until that returns false. Fails with the errno.
using TakePiece = std::function<bool(std::string_view)>;
tl::expected<void, int> read_in_pieces(int fd, const TakePiece& take);

// All that is left to read of it, or the errno.
tl::expected<std::string, int> read_to_end(int fd);

// A file without a name, in TMPDIR or else /var/tmp, which unlike /tmp is seldom held in memory.
Result<UniqueFd> make_temporary_file();

// These return the errno on failure. The reads come back short only at the end of the file.
tl::expected<size_t, int> read_fully(int fd, std::span<std::byte> into);
tl::expected<size_t, int> read_fully_at(int fd, std::span<std::byte> into, uint64_t offset);
tl::expected<void, int> write_fully(int fd, ByteSpan bytes);
tl::expected<void, int> write_fully_at(int fd, ByteSpan bytes, uint64_t offset);

}  // namespace sonde
