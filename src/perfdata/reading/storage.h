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
  using Hold = std::shared_ptr<const void>;
  // A view can always be this long, which is more than a block or a record.
  static constexpr size_t longest_view = 128 << 10;

  virtual ~Storage() = default;
  // The bytes from `offset` on: at least `size` of them. They last as long as `hold` and this object do.
  virtual Result<ByteSpan> view(uint64_t offset, size_t size, Hold& hold) const = 0;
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
  Result<ByteSpan> view(uint64_t offset, size_t size, Hold&) const override {
    return ByteSpan(bytes_.get() + offset, size);
  }

 private:
  std::unique_ptr<std::byte[]> bytes_;
  size_t capacity_;
  size_t size_ = 0;
};

// Maps a few megabytes at a time, for as long as someone holds them, so a file is never resident as a whole.
// The caller keeps within the file's size.
std::shared_ptr<const Storage> map_file(UniqueFd fd, std::string name);

}  // namespace sonde::perfdata
