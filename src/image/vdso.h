// The code that the running kernel maps into every process.
#pragma once
#include "image/elf/elf_file.h"

namespace sonde::image {

inline constexpr std::string_view vdso_name = "[vdso]";
inline constexpr std::string_view vdso32_name = "[vdso32]";

// On a 64-bit machine, a 32-bit process has another vDSO under the same name.
inline std::string_view mapped_file_name(std::string_view path, uint64_t address) {
  return address <= UINT32_MAX && path == vdso_name ? vdso32_name : path;
}

// A copy of our own, which is the same in every 64-bit process.
ElfFile::Opened open_own_vdso();

}  // namespace sonde::image
