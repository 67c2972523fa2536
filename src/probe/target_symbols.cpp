#include "probe/target_symbols.h"

#include <algorithm>

#include "base/text.h"
#include "image/elf/elf_tables.h"
#include "image/go/go_table.h"

namespace sonde::probe {
namespace {

// The padding before a kernel function, and an arm64 assembler's marks for code and data.
bool is_filler(std::string_view name) {
  return name.empty() || name.starts_with("__pfx_") || name.starts_with("__cfi_") || name.starts_with('$');
}

}  // namespace

void add_table_symbols(const image::ElfFile& file, uint32_t table_type, TargetParts& parts) {
  const image::ElfSymbols table(file, file.section_of_type(table_type));
  parts.symbols.reserve(parts.symbols.size() + table.size());
  for (size_t index = 0; index < table.size(); ++index) {
    const image::ElfSymbol symbol = table[index];
    if (!symbol.section || !(symbol.section->flags & SHF_ALLOC) || is_filler(symbol.name)) continue;
    if (symbol.type == STT_SECTION || symbol.type == STT_TLS) continue;
    const bool is_code = (symbol.section->flags & SHF_EXECINSTR) && symbol.type != STT_OBJECT;
    // Labels within functions would hide them.
    if (is_code && symbol.type == STT_NOTYPE && symbol.binding == STB_LOCAL) continue;
    parts.symbols.push_back(
        {symbol.name, symbol.address, symbol.size, is_code, symbol.binding != STB_LOCAL, symbol.type == STT_GNU_IFUNC});
  }
}

void add_image_symbols(const std::shared_ptr<const image::Image>& image, TargetParts& parts) {
  parts.symbol_names = image;
  for (const image::Symbol& symbol : image->symbols()) {
    const bool in_text = std::ranges::any_of(parts.code->sections(), [&](const image::Section& section) {
      return section.name.starts_with(".text") && section.contains(symbol.start);
    });
    if (in_text) parts.symbols.push_back({symbol.name, symbol.start, symbol.size, true});
  }
}

void add_go_symbols(const image::ElfFile& file, TargetParts& parts) {
  for (const image::Symbol& symbol : image::find_go_table(file).symbols())
    parts.symbols.push_back({symbol.name, symbol.start, symbol.size, true, true});
}

ListedSymbol take_listed_symbol(std::string_view& rest) {
  std::string_view line = take_until(rest, '\n');
  ListedSymbol symbol{.address = parse_hex(take_until(line, ' ')).value_or(0)};
  if (const std::string_view type = take_until(line, ' '); !type.empty()) symbol.type = type.front();
  symbol.name = take_until(line, '\t');
  if (line.size() > 2) symbol.module = line.substr(1, line.find(']') - 1);
  return symbol;
}

void add_listed_symbols(std::string_view kallsyms, TargetParts& parts) {
  parts.has_addresses = false;
  while (!kallsyms.empty()) {
    const ListedSymbol symbol = take_listed_symbol(kallsyms);
    if (symbol.module != parts.name || is_filler(symbol.name)) continue;
    parts.has_addresses |= symbol.address != 0;
    parts.symbols.push_back({symbol.name, LinkAddress{symbol.address}, 0, symbol.is_function(), symbol.type < 'a'});
  }
  if (parts.has_addresses) return;
  // Far enough apart that no offset leads from one to the next.
  for (size_t index = 0; index < parts.symbols.size(); ++index) parts.symbols[index].address = LinkAddress{index << 32};
}

}  // namespace sonde::probe
