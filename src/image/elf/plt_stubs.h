// The stubs through which a file calls other libraries, on x86-64 and arm64. Linkers order and size them as they
// please, so each is decoded: it jumps through a slot, and that slot's relocation says where to.
#pragma once
#include "image/elf/elf_file.h"
#include "image/image.h"

namespace sonde::image {

struct PltStub {
  CodeRange code;
  std::string_view target;  // Empty for an IFUNC, which only the address of its resolver identifies.
  LinkAddress resolver{};
};

bool is_plt(const Section& section);

// In order of address.
std::vector<PltStub> find_plt_stubs(const ElfFile& file, const Section& plt);

}  // namespace sonde::image
