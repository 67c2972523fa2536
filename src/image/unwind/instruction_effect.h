// As much of an instruction as it takes to follow the stack through it. Registers go by their DWARF numbers.
#pragma once
#include <span>

#include "base/bytes.h"
#include "image/unwind/registers.h"

namespace sonde::image {

struct InstructionEffect {
  enum class Flow : uint8_t {
    stops,  // A trap, or bytes that are not understood.
    goes_on,
    jumps,
    may_jump,
    calls,
    jumps_indirectly,
    leaves,  // A return, or a tail call through the global offset table.
  };
  // All are of whole words.
  struct Move {
    enum class Kind : uint8_t { set, set_constant, add, subtract, load, store };
    Kind kind = Kind::set;
    uint8_t value = 0;  // The register that is written or, by a store, read.
    uint8_t base = 0;
    int32_t operand = 0;  // An offset from `base`. For add and subtract, the other register.
  };

  Flow flow = Flow::stops;
  uint8_t length = 0;
  uint8_t move_count = 0;
  std::array<Move, 5> move_slots;
  uint64_t overwritten = 0;  // A bit for each register that gets a value which is not followed.
  bool is_direct = false;
  int64_t distance = 0;  // From the instruction's end to the target of a direct jump or call.

  std::span<const Move> moves() const { return std::span(move_slots).first(move_count); }
  void add(Move::Kind kind, unsigned value, unsigned base, int64_t operand) {
    move_slots[move_count++] = {kind, static_cast<uint8_t>(value), static_cast<uint8_t>(base),
                                static_cast<int32_t>(operand)};
  }
  bool writes(unsigned number) const {
    for (const Move& move : moves()) {
      if (move.value == number && move.kind != Move::Kind::store) return true;
    }
    return (overwritten >> number & 1) != 0;
  }
};

InstructionEffect decode_x86_effect(ByteSpan code, bool is_64_bit);
InstructionEffect decode_arm64_effect(ByteSpan code);

inline InstructionEffect decode_effect(UnwindCpu cpu, ByteSpan code) {
  return cpu == UnwindCpu::arm64 ? decode_arm64_effect(code) : decode_x86_effect(code, cpu == UnwindCpu::x86_64);
}

}  // namespace sonde::image
