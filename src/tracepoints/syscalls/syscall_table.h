// The system calls of one kind of machine: their numbers, and what their arguments and results mean.
#pragma once
#include <bitset>
#include <string>

#include "base/result.h"
#include "kernel/argument_copier.h"
#include "tracepoints/syscalls/vocabulary.h"

namespace sonde::tracepoints {

enum class ArgumentKind : uint8_t {
  hex,     // Also any pointer that is not followed.
  bits,    // 32 of them, in hexadecimal.
  int32,   // Written "int".
  uint32,  // "uint".
  int64,   // "long".
  size,
  id,  // Of a user or a group.
  mode,
  pid,
  fd,
  dirfd,
  words,  // Written as the name of its vocabulary.
  // Pointers whose targets are copied.
  path,
  text,
  sockaddr,  // Its length is the next argument.
  timespec,
  peer,  // A socket address that the kernel fills in.
  fd_pair,
};

// What a call returns, or does to the process's descriptors.
enum class Outcome : uint8_t {
  number,
  address,
  pid,
  never,     // It does not return.
  restored,  // It returns as the call that a signal interrupted, without a number of its own.
  // From here on, they change what descriptors stand for.
  exec,
  opened,
  socket,
  pipe,
  descriptor,  // Of any other kind.
  duplicate,
  fcntl,
  closed,
  closed_range,
  directory,
};

struct SyscallArgument {
  std::string_view name;
  ArgumentKind kind = ArgumentKind::hex;
  const Vocabulary* vocabulary = nullptr;
};

struct Syscall {
  std::string_view name;  // Empty for a number that the table lacks.
  std::vector<SyscallArgument> arguments;
  Outcome outcome = Outcome::number;
  kernel::CallCopies copies{};

  std::string name_or_number(int64_t number) const;  // As in "syscall_999".
  bool takes(ArgumentKind kind) const { return index_of(kind) < arguments.size(); }
  size_t index_of(ArgumentKind kind) const;  // Of the first such argument, or past the last.
  bool changes_descriptors() const { return outcome >= Outcome::exec; }
};

// 32-bit programs number their calls differently, so a table has two halves. The last slot of each stands for all
// numbers from there on, and for negative ones.
using kernel::call_numbers;
constexpr size_t syscall_slots = size_t{2} * call_numbers;
using SyscallSet = std::bitset<syscall_slots>;
inline size_t syscall_slot(int64_t number, bool is_32_bit = false) {
  return std::min<uint64_t>(number, call_numbers - 1) + (is_32_bit ? call_numbers : 0);
}
// Every call that has the number of one of these, in a program of either width.
SyscallSet with_same_numbers(const SyscallSet& calls);

class SyscallTable {
 public:
  // As uname names it. The table of an unknown machine is empty.
  explicit SyscallTable(std::string_view machine);
  SyscallTable(const SyscallTable&) = delete;
  SyscallTable& operator=(const SyscallTable&) = delete;

  bool empty() const { return empty_; }
  const Syscall& operator[](size_t slot) const { return calls_[slot]; }
  const Vocabulary& socket_families() const { return vocabularies_.at("family"); }

  // By a name, a pattern with * and ?, or the group "file" or "string". Empty if there is no such call.
  SyscallSet matching(std::string_view word) const;
  std::vector<std::string> names() const;

  template <typename Test>
  SyscallSet where(Test test) const {
    SyscallSet found;
    for (size_t number = 0; number < calls_.size(); ++number) found[number] = test(calls_[number]);
    return found;
  }

 private:
  void add_calls(SyscallMachine machine, bool is_32_bit);
  void describe(Syscall& call, std::string_view signature, bool is_32_bit) const;

  std::map<std::string_view, Vocabulary> vocabularies_;
  std::vector<Syscall> calls_;
  bool empty_ = true;
};

// For the raw_syscalls tracepoints, which have only the number. Empty if it would let everything pass.
std::string syscall_filter(const SyscallSet& calls);

}  // namespace sonde::tracepoints
