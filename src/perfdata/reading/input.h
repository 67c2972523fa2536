// The bytes of a recording, front to back, from a file or a pipe.
#pragma once
#include "perfdata/reading/storage.h"

namespace sonde::perfdata {

class Input {
 public:
  static constexpr size_t longest_peek = 128 << 10;  // More than a record and the next header.

  virtual ~Input() = default;

  // The next bytes: at least `size` of them, which is at most longest_peek, unless the input ends first.
  // They last until the next call.
  virtual Result<ByteSpan> peek(size_t size) = 0;
  // Past bytes that peek has shown, or that storage() holds.
  virtual void advance(size_t size) = 0;
  virtual uint64_t offset() const = 0;

  // Where the bytes can be found again at offset(). Null for a pipe.
  virtual std::shared_ptr<const Storage> storage() const { return nullptr; }
  // True if the writer is still at work, and has nothing more for now.
  virtual bool would_wait() const { return false; }

  // Moves past any number of bytes, appending them to `kept` if that is not null. False if the input ends first.
  virtual Result<bool> skip(uint64_t size, Bytes* kept);
};

std::unique_ptr<Input> file_input(std::shared_ptr<const Storage> file, uint64_t begin, uint64_t end);
std::unique_ptr<Input> pipe_input(UniqueFd fd, std::string name);

}  // namespace sonde::perfdata
