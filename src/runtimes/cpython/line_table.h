// The source line of each instruction of a code object.
#pragma once
#include <vector>

#include "base/bytes.h"

namespace sonde::runtimes::cpython {

class LineTable {
 public:
  LineTable() = default;
  // The encoding changed in 3.10, and again in 3.11.
  LineTable(int minor_version, uint32_t first_line, ByteSpan encoded);

  uint32_t line_at(uint64_t byte_offset) const;  // 0 if it has none.
  uint32_t last_line() const { return last_line_; }

 private:
  struct Row {
    uint64_t end = 0;  // It starts where the one before ends.
    uint32_t line = 0;
  };

  void decode_steps(uint32_t line, ByteSpan encoded);
  void decode_ranges(uint32_t line, ByteSpan encoded);
  void decode_locations(uint32_t line, ByteSpan encoded);
  void add(uint64_t size, uint32_t line);

  std::vector<Row> rows_;
  uint32_t last_line_ = 0;
};

}  // namespace sonde::runtimes::cpython
