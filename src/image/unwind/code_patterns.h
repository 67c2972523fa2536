// The few instruction sequences that unwinding recognizes by their bytes.
#pragma once
#include "image/unwind/frame_rule.h"
#include "image/unwind/placed_bytes.h"

namespace sonde::image {

// The instruction before a return address.
struct CallSite {
  bool is_call = false;
  std::optional<LinkAddress> target;  // Of a direct call.
};

// Where functions seem to start, for code that does not say. Bytes that only look like an instruction add a few more.
struct FunctionStarts {
  std::vector<LinkAddress> called;
  std::vector<LinkAddress> others;
};

// One for each CPU. `code` is the section or segment that holds the address.
struct CodePatterns {
  CallSite (*call_before)(LinkedBytes code, LinkAddress return_address);
  // The rule of the stub that a signal handler returns to, if this is its first instruction.
  std::optional<FrameRule> (*signal_return_rule)(LinkedBytes code, LinkAddress address);
  FrameRule (*linkage_stub_rule)(LinkedBytes stubs, LinkAddress address);
  // Whether this is where a C library's clone has called a new thread's first function.
  bool (*is_thread_start)(LinkedBytes code, LinkAddress return_address);
  // Those that the instructions in `part` of the code lead to.
  void (*add_function_starts)(LinkedBytes code, LinkedBytes part, FunctionStarts& starts);
};

extern const CodePatterns x86_64_patterns;
extern const CodePatterns x86_32_patterns;
extern const CodePatterns arm64_patterns;

}  // namespace sonde::image
