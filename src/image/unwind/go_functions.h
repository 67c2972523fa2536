// The table in which a Go program keeps the size of each function's frame at each instruction (.gopclntab), in the
// formats of Go 1.18 and later. Unlike .debug_frame it survives stripping, and says where stacks start or are switched.
#pragma once
#include "image/image.h"
#include "image/unwind/frame_rule.h"
#include "image/unwind/placed_bytes.h"

namespace sonde::image {

class GoFunctions {
 public:
  // `module` is the .go.module section, where Go 1.26 and later keep the start of the code. A table that is not
  // understood has no functions.
  GoFunctions(UnwindCpu cpu, ByteSpan table, ByteSpan module);

  std::optional<CodeRange> function_at(LinkAddress address) const;
  std::vector<Symbol> symbols() const;
  // Empty outside Go's code. In a caller's frame, `address` is within the call.
  std::optional<FrameRule> rule_at(LinkAddress address, bool is_caller) const;

 private:
  struct Function {
    CodeRange range;
    std::string_view name;
    uint32_t frame_sizes = 0;  // An offset in `values_`.
    uint8_t flags = 0;
  };

  std::optional<Function> find(LinkAddress address) const;
  std::optional<uint64_t> frame_size(const Function& function, LinkAddress address) const;

  UnwindCpu cpu_;
  LinkAddress text_{};
  uint64_t count_ = 0;
  uint8_t instruction_unit_ = 1;
  size_t flags_offset_ = 0;
  ByteSpan names_;
  ByteSpan values_;
  ByteSpan functions_;
};

}  // namespace sonde::image
