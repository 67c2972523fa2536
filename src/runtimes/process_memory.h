// Another process's memory, which is only ever read. It changes at any moment and may be made to mislead, so every
// pointer, size and count that comes from it is untrusted.
#pragma once
#include <memory>
#include <optional>

#include "base/bytes.h"
#include "base/result.h"

namespace sonde::runtimes {

class ProcessMemory {
 public:
  static constexpr size_t max_read = 64 << 20;

  // It stays with the program that the process runs now: after an exec or the end, reads fail. Null if it
  // has ended already.
  static Result<std::unique_ptr<ProcessMemory>> open(int32_t pid);
  virtual ~ProcessMemory() = default;

  // Gives how many bytes could be read. Each call is a system call, of about two microseconds.
  virtual size_t read_some(uint64_t address, std::span<std::byte> into) const = 0;

  template <typename T = uint64_t>
  std::optional<T> read(uint64_t address) const {
    T value;
    const auto into = std::as_writable_bytes(std::span(&value, 1));
    return read_some(address, into) == sizeof value ? std::optional(value) : std::nullopt;
  }
  std::optional<Bytes> read_bytes(uint64_t address, uint64_t size) const;  // Nothing for a size above max_read.
  // Up to the NUL. Nothing if there is none within `max_size` bytes.
  std::optional<std::string> read_c_string(uint64_t address, size_t max_size = 1024) const;
};

}  // namespace sonde::runtimes
