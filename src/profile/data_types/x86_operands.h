// The operands of an x86-64 instruction, from its text in AT&T's syntax.
#pragma once
#include <vector>

#include "image/disassembler.h"

namespace sonde::profile {

// Registers go by their DWARF numbers.
namespace x86 {
constexpr int none = -1, rax = 0, rdx = 1, rcx = 2, rbx = 3, rsi = 4, rdi = 5, rbp = 6, rsp = 7, register_count = 16;
}

struct X86Operand {
  enum class Kind { other, whole_register, part_of_register, number, memory, thread_memory };
  Kind kind = Kind::other;
  int base = x86::none;  // Also of a register.
  int index = x86::none;
  int64_t scale = 1;
  int64_t number = 0;  // For memory, the displacement, or without a base the address.
};

// The destination comes last.
std::vector<X86Operand> x86_operands(const image::Instruction& instruction);

}  // namespace sonde::profile
