// How the stack walker gets through the frames of a runtime that compiles its own code, and keeps them on the native
// stack in layouts of its own.
#pragma once
#include <vector>

#include "image/unwind/registers.h"
#include "image/unwind/stack_copy.h"

namespace sonde::image {

struct FramePointers {
  uint64_t pc = 0;
  uint64_t sp = 0;
  uint64_t fp = 0;  // Whatever the frame pointer's register holds, which may be no pointer at all.
};

struct RuntimeFrame : FramePointers {
  bool is_caller = false;         // Then pc is a return address. Otherwise the sample or a signal interrupted it.
  const RegisterFile& registers;  // Those that are known, which for a caller may be few or none.
  const StackCopy& stack;
};

class RuntimeFrames {
 public:
  virtual ~RuntimeFrames() = default;

  // Asked of every frame, so it must be quick. `is_in_file` tells whether the process has a binary there.
  virtual bool owns(uint64_t pc, bool is_in_file) = 0;

  // For a frame that it owns. Appends the script addresses that are to stand in its place, the innermost first; with
  // none, the frame's own address stays. Gives the caller, or nothing where that is not certain.
  virtual std::optional<FramePointers> step(const RuntimeFrame& frame, std::vector<RuntimeAddress>& named) = 0;
};

}  // namespace sonde::image
