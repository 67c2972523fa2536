// One generated function as a small ELF library, for tools that know nothing of jitdump files.
#pragma once
#include "image/jit/jit_dump.h"

namespace sonde::image {

struct JitElf {
  Bytes bytes;
  FileOffset code_offset{};
  uint64_t mapped_size =
      0;  // From the code's start: the code, and its unwind tables if the runtime placed them after it.
};

// With its symbol, and its lines and unwind tables where the dump has them. For a dump in this machine's byte order.
JitElf make_jit_elf(const JitDump& dump, const JitFunction& function, const BuildId& id);

}  // namespace sonde::image
