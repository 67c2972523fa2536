// The names of an ELF file's code. Which symbols count, which of several at one address is shown, and how far one
// without a size reaches, all follow perf, so that both print the same.
#pragma once
#include "image/elf/elf_file.h"
#include "image/symbol_table.h"

namespace sonde::image {

// `full` supplies the static symbol table: the file itself, a debug file or MiniDebugInfo. The names point into both.
SymbolTable load_elf_symbols(const ElfFile& code, const ElfFile& full);

bool has_static_symbols(const ElfFile& file);

// Also finds the aliases that a table drops.
std::optional<LinkAddress> address_of_symbol(const ElfFile& file, std::string_view name);

}  // namespace sonde::image
