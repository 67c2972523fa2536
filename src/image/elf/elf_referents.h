// The names that an ELF file's relocations give to what its instructions refer to.
#pragma once
#include <vector>

#include "image/elf/elf_file.h"
#include "image/image.h"

namespace sonde::image {

// For a linked file, the slots of the GOT. For a kernel module, the operands that the loader fills.
class RelocatedPlaces {
 public:
  explicit RelocatedPlaces(const ElfFile& file);

  // Of the first place within the range. For a symbol that the file defines, only `address` is set.
  std::optional<Referent> find(CodeRange range) const;

 private:
  struct RelocationTarget {
    LinkAddress at{};
    std::string_view name;
    std::optional<LinkAddress> symbol;
    int64_t addend = 0;
    bool counts_from_instruction_end = false;
  };

  std::vector<RelocationTarget> places_;  // In order.
};

}  // namespace sonde::image
