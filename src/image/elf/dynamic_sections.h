// The sections of a file that has lost its section headers, as far as the loader's tables show them.
#pragma once
#include "image/elf/elf_file.h"

namespace sonde::image {

// The null section, a ".text" or ".data" for each loaded segment, and the dynamic symbols with their names.
std::vector<Section> sections_from_segments(const ElfFile& file);

}  // namespace sonde::image
