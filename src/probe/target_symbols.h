// Every name that a target has for its functions and data, aliases too.
#pragma once
#include "image/image.h"
#include "probe/target.h"

namespace sonde::probe {

// From the table of that type, SHT_SYMTAB or SHT_DYNSYM. The names point into the file.
void add_table_symbols(const image::ElfFile& file, uint32_t table_type, TargetParts& parts);
// For a stripped file, which may carry MiniDebugInfo.
void add_image_symbols(const std::shared_ptr<const image::Image>& image, TargetParts& parts);
// Stripping leaves a Go program its runtime's own table of functions. The names point into the file.
void add_go_symbols(const image::ElfFile& file, TargetParts& parts);
// Those of the kernel proper, or of the module that `parts` names. The names point into the text.
void add_listed_symbols(std::string_view kallsyms, TargetParts& parts);

struct ListedSymbol {
  uint64_t address = 0;
  char type = 0;
  std::string_view name;
  std::string_view module;

  bool is_function() const { return type == 't' || type == 'T' || type == 'w' || type == 'W'; }
};

// Removes the first line of /proc/kallsyms from `rest`.
ListedSymbol take_listed_symbol(std::string_view& rest);

}  // namespace sonde::probe
