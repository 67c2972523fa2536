// How many user stacks were followed to their thread's entry point, and why the others were not.
#pragma once
#include <optional>

#include <absl/container/flat_hash_map.h>

#include "resolve/dso.h"

namespace sonde::resolve {

enum class Truncation : uint8_t {
  deeper_than_copy,
  deeper_than_kernel_walk,  // Frame pointers led on from the copy, for as many frames as the kernel follows.
  deeper_than_limit,        // Of a whole stack's copy.
  too_many_frames,
  too_many_script_frames,
  in_runtime,   // A JIT's tables did not say for certain where the caller is.
  no_room,      // For the copy of the whole stack.
  other_stack,  // It leads from the one that was copied to another, or that was not a thread's own.
  no_stack,     // The process was in exec or exit, between one memory and the next.
  no_unwind_entry,
  no_caller,     // The unwind entry led to no return address.
  return_probe,  // The kernel's trampoline stood in place of one.
  not_unwound,   // To keep up with the samples.
  skid,          // Of precise events, whose copy is of a later moment than their address.
};

struct UnwindStats {
  uint64_t whole = 0;
  // By cause, and by the code that they stop in. Null stands for an address in no mapping.
  absl::flat_hash_map<std::pair<Truncation, const Dso*>, uint64_t> truncations;
  uint32_t copy_size = 0;  // Of those that were deeper, as is the next.
  uint64_t size_limit = 0;

  uint64_t truncated() const;
  uint64_t total() const { return whole + truncated(); }
  void add(const UnwindStats& other);
};

// One line on the share of unfinished stacks, with their main cause and its remedy. Nothing if there were none.
std::optional<std::string> describe_truncation(const UnwindStats& stats, std::string_view fate = "end in [truncated]");

}  // namespace sonde::resolve
