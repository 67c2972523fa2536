// Finds the parts of an ELF file that unwinding uses.
#pragma once
#include "image/elf/elf_file.h"
#include "image/unwind/unwind_table.h"

namespace sonde::image {

// Null unless the file is for x86-64 or arm64. The files must outlive the table. `debug_file` may give null, and is
// called only if some address has no entry in the file itself.
std::unique_ptr<UnwindTable> make_unwind_table(const ElfFile& file, std::function<const ElfFile*()> debug_file = {});

}  // namespace sonde::image
