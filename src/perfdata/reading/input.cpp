#include "perfdata/reading/input.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "base/byte_writer.h"

namespace sonde::perfdata {
namespace {

class FileInput : public Input {
 public:
  FileInput(std::shared_ptr<const Storage> file, uint64_t begin, uint64_t end)
      : file_(std::move(file)), offset_(std::min(begin, end)), end_(end) {}

  Result<ByteSpan> peek(size_t size) override {
    if (seen_.size() < std::min(size, end_ - offset_)) {
      if (!room_) room_ = std::make_unique_for_overwrite<std::byte[]>(std::min(longest_peek, end_ - offset_));
      const size_t length = std::min(std::max(size, read_size_), end_ - offset_);
      read_size_ = std::min(2 * length, longest_peek);
      seen_ = SONDE_TRY(file_->read(offset_, {room_.get(), length}));
    }
    return seen_;
  }
  void advance(size_t size) override {
    constexpr size_t read_after_jump = 512;  // Another jump is likely to follow.
    if (size > seen_.size()) read_size_ = read_after_jump;
    offset_ += size;
    seen_ = seen_.subspan(std::min(size, seen_.size()));
  }
  uint64_t offset() const override { return offset_; }
  std::shared_ptr<const Storage> storage() const override { return file_; }

 private:
  std::shared_ptr<const Storage> file_;
  uint64_t offset_;
  uint64_t end_;
  std::unique_ptr<std::byte[]> room_;  // Made on first use, as a directory has a file for each CPU.
  ByteSpan seen_;
  size_t read_size_ = longest_peek;
};

class PipeInput : public Input {
 public:
  PipeInput(UniqueFd fd, std::string name) : fd_(std::move(fd)), name_(std::move(name)) {}

  Result<ByteSpan> peek(size_t size) override {
    if (filled_ - taken_ < size) {
      std::memmove(buffer_.data(), buffer_.data() + taken_, filled_ - taken_);
      filled_ -= std::exchange(taken_, 0);
    }
    while (filled_ - taken_ < size) {
      const ssize_t count = ::read(fd_.get(), buffer_.data() + filled_, buffer_.size() - filled_);
      if (count == 0) break;
      if (count < 0 && errno != EINTR) return fail_errno("cannot read " + name_, errno);
      filled_ += std::max<ssize_t>(count, 0);
    }
    return ByteSpan(buffer_).subspan(taken_, filled_ - taken_);
  }
  void advance(size_t size) override {
    taken_ += size;
    offset_ += size;
  }
  uint64_t offset() const override { return offset_; }
  bool would_wait() const override {
    pollfd waiting{.fd = fd_.get(), .events = POLLIN};
    return taken_ == filled_ && ::poll(&waiting, 1, 0) == 0;
  }

 private:
  UniqueFd fd_;
  std::string name_;
  Bytes buffer_ = Bytes(256 << 10);
  size_t taken_ = 0;
  size_t filled_ = 0;
  uint64_t offset_ = 0;
};

}  // namespace

Result<bool> Input::skip(uint64_t size, Bytes* kept) {
  while (size > 0) {
    ByteSpan bytes = SONDE_TRY(peek(1));
    if (bytes.empty()) return false;
    bytes = bytes.first(std::min(bytes.size(), size));
    if (kept) ByteWriter(*kept).append(bytes);
    advance(bytes.size());
    size -= bytes.size();
  }
  return true;
}

std::unique_ptr<Input> file_input(std::shared_ptr<const Storage> file, uint64_t begin, uint64_t end) {
  return std::make_unique<FileInput>(std::move(file), begin, end);
}

std::unique_ptr<Input> pipe_input(UniqueFd fd, std::string name) {
  return std::make_unique<PipeInput>(std::move(fd), std::move(name));
}

}  // namespace sonde::perfdata
