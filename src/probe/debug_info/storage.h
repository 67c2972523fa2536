// Where a variable is while a probe is hit, in terms that the kernel can fetch.
#pragma once
#include "probe/debug_info/source_lines.h"

namespace sonde::probe {

// `number` added to something that is known when the probe is hit.
struct Value {
  enum class Base { zero, operand, load_bias };  // With the last, the number is a link address.

  Base base = Base::zero;
  std::string operand;  // Such as "%di" or "+8(%sp)".
  uint64_t number = 0;
};

struct Storage {
  Value value;  // The variable's, or its address.
  bool is_memory = false;
};

// Empty for one that probes cannot read.
std::optional<std::string> register_operand(uint16_t machine, uint64_t dwarf_number);

// The operand that reads memory at the address.
Result<std::string> memory_operand(const Target& target, LinkAddress site, const Value& address,
                                   bool is_user_memory = false);

// Of the byte at `offset` in a variable, which may be spread over several registers. An error has only a `why`.
Result<Storage> locate_variable(Target& target, const Site& site, Dwarf_Die variable, uint64_t offset = 0);

// True if the function's parameters are said to be in its frame, where only its prologue puts them.
bool parameters_await_prologue(Dwarf_Die function);

}  // namespace sonde::probe
