// Puts an interpreter's frames in their places among the native ones.
#pragma once
#include "image/unwind/stack_walker.h"

namespace sonde::image {

// Keep one for each thread, for its buffers.
class ScriptMerger {
 public:
  // Each group goes just inside the frame of its evaluator, as if inlined there. The result ends with the script's last
  // frame if that is cut, and is valid until the next call.
  std::span<const StackFrame> merge(std::span<const StackFrame> native, bool is_whole, const ScriptStack& script);

 private:
  struct Group {
    size_t end = 0;  // Among the script's frames.
    uint64_t anchor = 0;
  };

  ptrdiff_t first_evaluator(std::span<const StackFrame> native, bool are_both_whole) const;

  std::vector<size_t> evaluators_;
  std::vector<Group> groups_;
  std::vector<StackFrame> merged_;
};

}  // namespace sonde::image
