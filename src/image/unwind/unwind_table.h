// All that one image can say about its frames. Rules are compiled when an address is first asked about, and kept.
// Safe across threads, and on any bytes.
#pragma once
#include <functional>
#include <memory>

#include "image/go/go_table.h"
#include "image/image.h"
#include "image/unwind/code_patterns.h"
#include "image/unwind/frame_tracer.h"

namespace sonde::image {

// The bytes must outlive the table. Any part may be empty.
struct UnwindSources {
  UnwindCpu cpu = UnwindCpu::x86_64;
  LinkedBytes eh_frame;
  LinkedBytes eh_frame_header;
  std::function<ByteSpan()> debug_frame;  // Called once, and only if needed: it may have to find a debug file.
  GoTable go;
  std::function<std::vector<LinkAddress>()> symbols;  // Where functions start. Called as debug_frame is.
  std::vector<LinkedBytes> code;
  std::vector<LinkedBytes> linkage_stubs;  // The PLT sections.
  std::optional<LinkAddress> entry_point;
  bool is_python = false;               // The interpreter, whose trampolines need a rule of their own.
  std::function<void()> release_pages;  // Of the file that all this lies in.
};

class UnwindTable {
 public:
  explicit UnwindTable(UnwindSources sources);
  ~UnwindTable();

  // For a frame that stands at an instruction, or, if `is_caller`, will return to it. Lives as long as the table.
  const FrameRule& rule_at(LinkAddress address, bool is_caller) const;
  // The same from the instructions alone, for when the rule has led nowhere.
  const FrameRule& traced_rule_at(LinkAddress address, bool is_caller) const;
  const Reach& reach_of(LinkAddress start) const;

  // The bounds of the unwind entry that covers the address.
  std::optional<CodeRange> function_at(LinkAddress address) const;

  ByteSpan code_of(CodeRange range) const;  // As much of it as the file holds.
  CallSite call_before(LinkAddress return_address) const;
  bool is_linkage_stub(LinkAddress address) const;
  UnwindCpu cpu() const { return sources_.cpu; }
  bool is_python() const { return sources_.is_python; }
  bool is_go() const { return !sources_.go.empty(); }

 private:
  struct State;

  const FrameRule& kept_rule(LinkAddress address, bool is_caller, bool is_traced) const;
  FrameRule make_rule(LinkAddress address, bool is_caller) const;
  std::optional<FrameRule> described_rule(LinkedBytes code, LinkAddress address, bool is_caller) const;
  FrameRule undescribed_rule(LinkedBytes code, LinkAddress address, bool is_caller) const;
  FunctionStarts find_function_starts() const;

  UnwindSources sources_;
  const CodePatterns& patterns_;
  std::unique_ptr<State> state_;
};

}  // namespace sonde::image
