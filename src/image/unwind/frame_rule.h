// How to get from a frame that stands at one instruction to its caller's.
//
// Places are counted from the canonical frame address (CFA): the stack pointer as it was before the call.
#pragma once
#include <optional>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "image/unwind/registers.h"

namespace sonde::image {

// Where the caller's value of a register is. A register without one of these still holds that value.
struct SavedRegister {
  enum class RegisterRule : uint8_t { lost, at_offset, is_offset, in_register, at_expression, is_expression };

  uint8_t number = 0;
  RegisterRule place = RegisterRule::lost;
  uint64_t operand = 0;  // An offset from the CFA, in two's complement, or a register.
  std::string_view expression;

  bool operator==(const SavedRegister&) const = default;
};

struct FrameRule {
  enum class Kind : uint8_t {
    not_code,      // No frame can stand here, so whatever led here was wrong.
    unknown,       // The frame is real, but its caller cannot be found.
    outermost,     // A thread starts here.
    simple,        // The CFA is at an offset from the stack or frame pointer, and all else at offsets from the CFA.
    general,       // Needs other registers, or expressions.
    stack_switch,  // Go's runtime has left the caller's stack, and the frame pointer leads back.
    undescribed,   // Code in a file that has no unwind entry, or a wrong one.
    generated,     // JIT code that has no unwind entry.
    of_runtime,    // See RuntimeFrames.
  };

  Kind kind = Kind::unknown;
  uint8_t cfa_register = 0;
  uint8_t return_register = 0;
  // The caller did not call: it was interrupted, so its address is that of an instruction yet to run.
  bool is_signal_frame = false;
  // The frame pointer points at the saved one, with the return address next to it, as the kernel's walk assumes.
  bool has_frame_record = false;
  // The prologue may not have saved the frame pointer yet. It has if the frame pointer points at the place.
  bool may_lack_frame_record = false;

  // For a simple rule, copies from `saved`. An offset of 0 says that the frame pointer was not saved.
  int32_t return_offset = 0;
  int32_t frame_pointer_offset = 0;

  uint64_t cfa_offset = 0;
  std::string_view cfa_expression;  // In place of the register and offset, if it is not empty.
  std::optional<int64_t> cfa_slot;  // If set, the offset counts from the word that is this far from the register.
  std::vector<SavedRegister> saved;

  // For undescribed code: what its instructions suggest.
  std::vector<FrameRule> proposals;
  bool is_certain = false;  // Of the first.

  // Chooses between simple, general and outermost, once the CFA and `saved` are filled in.
  void classify(UnwindCpu cpu);
  const SavedRegister* find_saved(unsigned number) const;

  bool operator==(const FrameRule&) const = default;
};

// The rule for a frame of `size` bytes above the stack pointer. The return address is at `return_offset`, or for 0 in
// the link register. The frame pointer is at `frame_pointer_offset`, or for 0 untouched.
FrameRule fixed_frame_rule(UnwindCpu cpu, uint64_t size, int64_t return_offset, int64_t frame_pointer_offset = 0);
// The rule at a function's first instruction.
FrameRule function_entry_rule(UnwindCpu cpu);

}  // namespace sonde::image
