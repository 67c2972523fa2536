// The few instruction sequences that unwinding recognizes, for code that no table describes.
#pragma once
#include "image/unwind/frame_rule.h"
#include "image/unwind/placed_bytes.h"

namespace sonde::image {

// The instruction before a return address.
struct CallSite {
  bool is_call = false;
  std::optional<LinkAddress> target;  // Of a direct call.
};

// One for each CPU. `code` is the section or segment that holds the address.
struct CodePatterns {
  CallSite (*call_before)(LinkedBytes code, LinkAddress return_address);
  // The rule of the stub that a signal handler returns to, if this is its first instruction.
  std::optional<FrameRule> (*signal_return_rule)(LinkedBytes code, LinkAddress address);
  FrameRule (*linkage_stub_rule)(LinkedBytes stubs, LinkAddress address);
  // The rule at an instruction that sets up a frame record or returns, where the frame pointer is still the caller's.
  std::optional<FrameRule> (*frame_edge_rule)(LinkedBytes code, LinkAddress address);
  // Follows the code to where it returns or sets up a frame record. Empty if no way there is plain, or if the CPU
  // does not return through the stack.
  std::optional<TracedFrame> (*trace_frame)(LinkedBytes code, LinkAddress address);
  // Where in these bytes a frame record is last set up.
  std::optional<LinkAddress> (*last_prologue)(LinkedBytes code);
};

extern const CodePatterns x86_64_patterns;
extern const CodePatterns arm64_patterns;

}  // namespace sonde::image
