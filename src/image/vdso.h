// The code that the running kernel maps into every process.
#pragma once
#include "image/elf/elf_file.h"

namespace sonde::image {

inline constexpr std::string_view vdso_name = "[vdso]";

// A copy of our own, which is the same in every 64-bit process.
ElfFile::Opened open_own_vdso();

}  // namespace sonde::image
