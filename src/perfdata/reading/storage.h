// Bytes that can be read again, from any thread: part of a file, or of memory.
#pragma once
#include <memory>
#include <string>

#include "base/bytes.h"
#include "base/file.h"
#include "base/result.h"

namespace sonde::perfdata {

class Storage {
 public:
  virtual ~Storage() = default;
  // As many bytes from `offset` on as `room` has. They are put there, unless they lie in memory already.
  virtual Result<ByteSpan> read(uint64_t offset, std::span<std::byte> room) const = 0;
};

// A buffer that is filled from the front, and never moves.
class MemoryStorage : public Storage {
 public:
  explicit MemoryStorage(size_t capacity)
      : bytes_(std::make_unique_for_overwrite<std::byte[]>(capacity)), capacity_(capacity) {}

  size_t size() const { return size_; }
  size_t room() const { return capacity_ - size_; }
  void append(ByteSpan bytes) {
    std::memcpy(bytes_.get() + size_, bytes.data(), bytes.size());
    size_ += bytes.size();
  }
  Result<ByteSpan> read(uint64_t offset, std::span<std::byte> room) const override {
    return ByteSpan(bytes_.get() + offset, room.size());
  }

 private:
  std::unique_ptr<std::byte[]> bytes_;
  size_t capacity_;
  size_t size_ = 0;
};

// Copying into a buffer that stays in the CPU's cache takes half as long as mapping, and threads do not hold each other
// up. The caller keeps within the file's size.
std::shared_ptr<const Storage> file_storage(UniqueFd fd, std::string name);

}  // namespace sonde::perfdata
