// BPF programs that copy what the arguments of system calls point to, such as paths, into the samples of a bpf-output
// event. They hang on this object's descriptors alone, so they end with the process, however that ends.
//
// Each copy is one sample, which follows that of the call's entry. A program cannot wait for a page, so what it cannot
// read then, it reads when the call returns, by which time the kernel has fetched the page. That sample follows the
// one of the call's exit.
#pragma once
#include <array>
#include <map>
#include <optional>
#include <vector>

#include "base/file.h"

namespace sonde::kernel {

// Calls have numbers below this. To those of 32-bit programs, which mean other calls, it is added.
constexpr uint32_t call_numbers = 1024;

// What to copy for one argument. A null pointer gives no sample.
struct ArgumentCopy {
  enum class Extent : uint8_t { none, string, fixed, in_next_argument, behind_next_argument };
  Extent extent = Extent::none;
  uint8_t argument = 0;
  uint8_t size = 0;     // For Extent::fixed.
  uint8_t at_exit = 0;  // The kernel fills it in.
};
using CallCopies = std::array<ArgumentCopy, 3>;  // Those in use come first.

// Starts a sample's raw data, and the copied bytes follow. Recordings hold it, so it must not change.
struct CopyHeader {
  uint32_t call = 0;
  uint16_t argument = 0;
  uint16_t size = 0;  // With a string's NUL. 0 if the memory cannot be read.
};

struct CopierSettings {
  std::map<uint32_t, CallCopies> copies;      // By the number of the call.
  std::map<int, int> outputs;                 // For each CPU, the descriptor of its bpf-output event.
  std::optional<std::vector<int>> processes;  // Empty for all.
  bool follows_children = true;
};

class ArgumentCopier {
 public:
  // Open the raw_syscalls events first: the kernel serves a tracepoint's users in the order in which they came.
  static Result<ArgumentCopier> start(const CopierSettings& settings);

 private:
  std::vector<UniqueFd> held_;
};

}  // namespace sonde::kernel
