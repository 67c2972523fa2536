// As much of an x86-64 instruction as it takes to follow the stack through it.
#pragma once
#include "base/bytes.h"

namespace sonde::image::x86_64 {

struct Instruction {
  enum class Effect : uint8_t {
    unknown,  // Also a call, a trap, a jump through a register, or a change of %rsp by an unknown amount.
    none,
    moves_stack,  // By `operand` bytes.
    pops_frame_pointer,
    changes_frame_pointer,
    jumps,  // By `operand` bytes from its end.
    may_jump,
    leaves,  // A return, or a tail call through the global offset table.
  };

  Effect effect = Effect::unknown;
  size_t length = 0;
  int64_t operand = 0;
};

Instruction decode_instruction(ByteSpan code);

}  // namespace sonde::image::x86_64
