// The tables that lead from a place in machine code or bytecode to one in a script.
#pragma once
#include <optional>

#include "base/bytes.h"

namespace sonde::runtimes::v8 {

struct SourcePosition {
  static SourcePosition unpack(uint64_t bits);

  int32_t character = -1;  // In the script. Negative if it is not known.
  int32_t inlining = -1;   // Which inlined call it lies in. Negative if it is in the function itself.
};

class PositionTable {
 public:
  PositionTable() = default;
  explicit PositionTable(ByteSpan encoded);

  // Of the last entry at or before the offset.
  SourcePosition at(int64_t offset) const;
  bool empty() const { return entries_.empty(); }
  size_t memory_size() const { return entries_.size() * sizeof(Entry); }

 private:
  struct Entry {
    int32_t offset = 0;
    SourcePosition position;
  };

  std::vector<Entry> entries_;
};

// Baseline code is made one bytecode at a time, and its table has only the length of each piece. `sizes` is as in
// Layout. Gives the offset of the bytecode that the byte of machine code belongs to, or -1 in the prologue.
std::optional<int32_t> bytecode_offset_in_baseline(ByteSpan table, ByteSpan bytecode, ByteSpan sizes, uint64_t offset);

}  // namespace sonde::runtimes::v8
