// Maglev, V8's quicker optimizer, inlines calls and keeps no source positions. But for each call that its code makes,
// it describes the interpreter's frames that would replace its own if the code were given up. These are V8 13.6's.
#pragma once
#include <optional>

#include "base/bytes.h"

namespace sonde::runtimes::v8 {

struct MaglevCall {
  uint32_t return_offset = 0;
  uint32_t exit_offset = 0;  // Where it returns to once the code has been given up.
  uint32_t number = 0;       // Of its entry in the deoptimization data.

  bool operator==(const MaglevCall&) const = default;
};

// The table of safepoints follows the instructions. Its first bytes give its size.
constexpr size_t safepoints_header_size = 16;
uint64_t safepoints_size(ByteSpan header);
std::vector<MaglevCall> calls_in_safepoints(ByteSpan table);

struct DescribedFrame {
  int32_t literal = 0;  // Of its function.
  int32_t bytecode_offset = 0;

  bool operator==(const DescribedFrame&) const = default;
};

// The descriptions of one piece of code, which V8 calls translations.
class FrameDescriptions {
 public:
  // `operand_counts` has 32 bits for each opcode.
  FrameDescriptions(ByteSpan bytes, ByteSpan operand_counts) : bytes_(bytes), operand_counts_(operand_counts) {}

  // The outermost first. Empty if the description is malformed, or if these have taken too long together.
  std::vector<DescribedFrame> frames_at(uint64_t start);

 private:
  ByteSpan bytes_, operand_counts_;
  int64_t steps_left_ = 1 << 20;
};

}  // namespace sonde::runtimes::v8
