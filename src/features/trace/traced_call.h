// One system call of one thread. A thread's next call reuses the object, and with it the memory of its copies.
#pragma once
#include <array>
#include <optional>
#include <string>

#include "tracepoints/syscalls/syscall_table.h"

namespace sonde::features {

struct TracedCall {
  const tracepoints::Syscall* syscall = nullptr;
  int64_t number = 0;
  size_t slot = 0;  // In the table of calls.
  std::array<uint64_t, 6> arguments{};
  int64_t result = 0;
  bool has_entry = false;  // Without one, the arguments and the duration are unknown.
  bool has_returned = false;
  uint64_t entry_time = 0;
  uint64_t exit_time = 0;

  std::array<std::string, 6> copies;  // What each argument points to. A string has no NUL.
  uint8_t copied = 0;                 // A bit for each of those that is valid.
  std::string closed_file;            // Another thread may get the descriptor before `close` has returned.

  std::optional<std::string_view> copy(size_t argument) const {
    return copied >> argument & 1 ? std::optional<std::string_view>(copies[argument]) : std::nullopt;
  }
  void set_copy(size_t argument, std::string_view bytes) {
    copies[argument] = bytes;
    copied |= 1 << argument;
  }
  // 0 for success.
  int error() const {
    const bool is_own_result = has_returned && syscall->outcome != tracepoints::Outcome::restored;
    return is_own_result && result < 0 && result >= -4095 ? static_cast<int>(-result) : 0;
  }
  std::optional<uint64_t> duration() const {
    return has_entry && has_returned ? std::optional(exit_time - std::min(entry_time, exit_time)) : std::nullopt;
  }
};

}  // namespace sonde::features
