// Works a frame out from instructions alone, by running them on symbols in place of values. Every way through a
// function agrees on its frame, so one will do. What a way assumes can still be wrong: a call may never return, and a
// jump through a register may go anywhere. Such rules are proposals, which the walker tries against the stack.
#pragma once
#include <functional>

#include "image/image.h"
#include "image/unwind/frame_rule.h"
#include "image/unwind/placed_bytes.h"

namespace sonde::image {

struct WayOut {
  FrameRule rule;
  bool is_certain = false;  // It passes no call and no indirect jump.
};

// From the instruction at `address` to a return.
std::optional<WayOut> trace_way_out(UnwindCpu cpu, LinkedBytes code, LinkAddress address);

enum class StartKind : uint8_t { none, likely, called };

// From the start of a function to `address`: a rule that counts from the stack pointer, one that counts from another
// register, both or neither. Code that no direct jump leads to is taken for the target of the function's indirect
// jumps, up to the next start that is called. A call that stands just before a start is taken not to return.
std::vector<FrameRule> trace_way_in(UnwindCpu cpu, LinkedBytes code, LinkAddress start, LinkAddress address,
                                    const std::function<StartKind(LinkAddress)>& start_at);

// The code that can run from one address on, other than in what it calls.
struct Reach {
  std::vector<CodeRange> ranges;  // Sorted.
  bool is_open = false;           // There may be more.

  bool contains(LinkAddress address) const;
};
Reach trace_reach(UnwindCpu cpu, LinkedBytes code, LinkAddress start);

}  // namespace sonde::image
