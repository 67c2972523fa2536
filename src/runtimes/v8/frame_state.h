// Whether an instruction of V8's x86-64 code runs with a frame of its own and, if not, where its caller is. Nothing
// records that, so the code is followed onwards until it builds a frame, takes one down or leaves.
#pragma once
#include <functional>

#include "image/unwind/runtime_frames.h"

namespace sonde::runtimes::v8 {

constexpr uint8_t rbp = 6, rsp = 7;

// In terms of the registers at the instruction.
struct Operand {
  static constexpr uint8_t unknown = 255;

  uint8_t base = unknown;  // A register's DWARF number.
  bool is_loaded = false;  // It is the word at the sum, not the sum.
  int32_t offset = 0;

  bool operator==(const Operand&) const = default;
};

struct FrameState {
  enum class Kind : uint8_t { unknown, framed, frameless };

  Kind kind = Kind::unknown;
  Operand return_address, callers_fp;  // If it is frameless.
};

constexpr FrameState framed_state{FrameState::Kind::framed};
constexpr FrameState state_at_entry{FrameState::Kind::frameless, {rsp, true}, {rbp}};

struct CodeToFollow {
  std::function<ByteSpan(uint64_t address)> bytes_from;  // Empty where they are not known.
  std::function<bool(uint64_t target)> needs_no_frame;   // To call it. May be null.
  bool has_jump_tables = false;                          // Otherwise a jump through a register leaves.
  bool is_mostly_framed = false;                         // In all but a few instructions at its two ends.
};

FrameState find_frame_state(const CodeToFollow& code, uint64_t address);

// The caller that the frame pointer leads to. `lowest` is the stack pointer, or any address known to lie below.
std::optional<image::FramePointers> caller_by_record(const image::StackCopy& stack, uint64_t fp, uint64_t lowest);
std::optional<image::FramePointers> caller_of(const image::RuntimeFrame& frame, const FrameState& state);

}  // namespace sonde::runtimes::v8
