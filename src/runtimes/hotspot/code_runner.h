// HotSpot's tables describe a frame only at its calls. Anywhere else it may be half built or half gone, or have
// something pushed on it. So the instructions are run on, on the stack copy, to a place where the frame is known.
// Every way through the code agrees on the frame, so any one will do.
#pragma once
#include <functional>

#include "runtimes/hotspot/remote.h"
#include "runtimes/runtime.h"

namespace sonde::runtimes::hotspot {

// By their DWARF numbers.
enum X86Register : uint8_t { rdx = 1, rbx = 3, rbp = 6, rsp = 7, r12 = 12, r13 = 13 };

// As the stack pointer is in a complete compiled frame.
constexpr bool is_call_aligned(uint64_t sp) { return sp % 16 == 0; }

// A thread's registers and stack, as far as they are known.
class Machine {
 public:
  explicit Machine(const image::RuntimeFrame& frame);

  std::optional<uint64_t> get(unsigned number) const { return registers_.get(number); }
  void set(unsigned number, std::optional<uint64_t> value) { registers_.set(number, value); }
  std::optional<uint64_t> load_word(uint64_t address) const;
  void store_word(uint64_t address, std::optional<uint64_t> value) { stores_[address] = value; }
  bool has_stored_at(uint64_t address) const { return stores_.contains(address); }

  // The caller of a frame that ends at `end` with the saved frame pointer and the return address.
  std::optional<image::FramePointers> caller_of_frame(uint64_t end) const;
  // The caller where nothing is left of the frame but the return address.
  std::optional<image::FramePointers> caller_on_top() const;

 private:
  const image::StackCopy* stack_;
  image::RegisterFile registers_;
  absl::flat_hash_map<uint64_t, std::optional<uint64_t>> stores_;
};

struct RunLimits {
  uint64_t code_start = 0, code_end = 0;
  size_t max_instructions = 0;
  // Whether the frame is known at an address. `is_after_call` if a call returns there.
  std::function<bool(uint64_t pc, bool is_after_call)> is_landmark;
  // Compiled code pops what it pushes soon, and can go on for long without a call. So this many instructions that
  // leave an aligned stack pointer alone count as a landmark.
  size_t steady_length = SIZE_MAX;
};

struct RunEnd {
  enum class Kind : uint8_t {
    landmark,
    returns,
    jumps_indirectly,  // Which may or may not leave the code.
    jumps_out,         // Only if no way ends otherwise, as some stubs hand their frame on like this.
  };

  Kind kind;
  Machine machine;                 // Its stack pointer is known.
  std::optional<uint64_t> target;  // Of a jump through a register.
};

std::optional<RunEnd> run_code(NearbyReader& code, const image::RuntimeFrame& frame, const RunLimits& limits);

// Running code on is slow, and a real stack needs it for a few frames. A made-up one could need it for thousands.
class RunAllowance {
 public:
  // The frames of one stack come in rising order.
  void note(const image::RuntimeFrame& frame) {
    if (frame.stack.start != stack_ || frame.sp <= last_sp_) used_ = 0;
    stack_ = frame.stack.start;
    last_sp_ = frame.sp;
  }
  bool take() { return ++used_ <= per_stack; }

 private:
  static constexpr size_t per_stack = 128;

  RuntimeAddress stack_{};
  uint64_t last_sp_ = 0;
  size_t used_ = 0;
};

// The register that `code` jumps through, if it starts with such a jump.
std::optional<unsigned> register_of_jump(ByteSpan code);

}  // namespace sonde::runtimes::hotspot
