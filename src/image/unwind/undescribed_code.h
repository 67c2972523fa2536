// Frames in code that has no unwind entry, or a wrong one. Safe across threads.
#pragma once
#include <mutex>

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "base/lazy.h"
#include "image/unwind/code_patterns.h"
#include "image/unwind/frame_tracer.h"

namespace sonde::image {

class UndescribedCode {
 public:
  using FindStarts = std::function<FunctionStarts()>;  // Called once, and only if needed: it reads all of the code.

  UndescribedCode(UnwindCpu cpu, FindStarts find_starts) : cpu_(cpu), find_starts_(std::move(find_starts)) {}

  // `start` is that of the function, if it is known. Otherwise it is no earlier than `earliest`.
  FrameRule rule_at(LinkedBytes code, LinkAddress address, bool is_caller, std::optional<LinkAddress> start,
                    LinkAddress earliest) const;
  // False for a function that leaves the stack pointer and the link register as they came.
  bool makes_frame(LinkedBytes code, CodeRange function) const;
  // Whether the program's first instructions lead straight to the address.
  bool is_start_up_code(LinkedBytes code, LinkAddress entry_point, LinkAddress address) const;
  const Reach& reach_of(LinkedBytes code, LinkAddress start) const;

 private:
  const FunctionStarts& starts() const;
  void add_ways_in(LinkedBytes code, LinkAddress address, bool is_caller, LinkAddress earliest, FrameRule& rule) const;

  UnwindCpu cpu_;
  FindStarts find_starts_;
  Lazy<FunctionStarts> starts_;  // Sorted, and `others` has the called ones too.
  mutable std::mutex mutex_;
  mutable absl::flat_hash_map<LinkAddress, bool> makes_frame_;
  mutable absl::node_hash_map<LinkAddress, Reach> reaches_;
};

}  // namespace sonde::image
