// The unwind record that a jitdump file has for one function.
#pragma once
#include "base/lazy.h"
#include "image/jit/jit_dump.h"
#include "image/unwind/unwind_table.h"

namespace sonde::image {

class JitUnwindTable {
 public:
  // Where the table has the function's first byte. A record counts from the end of the code, wherever that is.
  static constexpr LinkAddress code_start{0x10000};

  // Null if the function came with no rules, or is for another kind of CPU. The table keeps its own copy of them.
  static std::unique_ptr<JitUnwindTable> make(const JitDump& dump, const JitFunction& function);

  const UnwindTable& get() const;  // Safe across threads.

 private:
  JitUnwindTable(UnwindCpu cpu, uint64_t code_size, ByteSpan eh_frame)
      : cpu_(cpu), code_size_(code_size), eh_frame_(eh_frame.begin(), eh_frame.end()) {}

  UnwindCpu cpu_;
  uint64_t code_size_;
  Bytes eh_frame_;
  Lazy<std::unique_ptr<UnwindTable>> table_;  // Few functions are ever sampled.
};

}  // namespace sonde::image
