// An interpreter's frames at one sample, which it keeps apart from the native stack.
#pragma once
#include <array>
#include <vector>

#include "base/address.h"

namespace sonde::image {

// What one call of the evaluator runs is a group of frames. Each group stands inside its own native frame.
struct ScriptFrame {
  RuntimeAddress address{};
  bool ends_group = false;    // It is the outermost of its group.
  uint64_t stack_anchor = 0;  // If known, an address in the native frame of the group's evaluator.
};

struct ScriptStack {
  struct Range {
    uint64_t start = 0, size = 0;
  };

  std::vector<ScriptFrame> frames;  // The innermost first.
  bool is_cut = false;              // There are more.
  std::array<Range, 2> evaluator;   // Its code, and the cold part of that.
  bool jit_only_pushes = false;     // See Interpreter.
};

}  // namespace sonde::image
