// Names for the numbers that system calls take, without their prefixes: RDONLY|CLOEXEC.
#pragma once
#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

namespace sonde::tracepoints {

enum class SyscallMachine { x86_64, i386, arm64, other };

// A number is one value in some of its bits, and flags in the others.
struct Vocabulary {
  struct Word {
    uint32_t number = 0;
    std::string_view name;
  };
  uint32_t value_bits = 0;
  std::vector<Word> values;
  std::vector<Word> flags;  // One of 0 is the name for none.

  std::string_view value_name(uint32_t value) const;  // Empty if it has none.
  bool names_zero() const { return !value_name(0).empty() || (!flags.empty() && flags.front().number == 0); }
};

// By the names that signatures.txt uses.
std::map<std::string_view, Vocabulary> make_vocabularies(SyscallMachine machine);

struct ErrnoName {
  std::string_view name;  // Such as "ENOENT". Empty if it has none.
  std::string_view text;
};
ErrnoName name_errno(int number);

}  // namespace sonde::tracepoints
