#include "image/elf/elf_tables.h"

#include <elf.h>

#include "base/byte_reader.h"

namespace sonde::image {
namespace {

const Section* section_at(const ElfFile& file, size_t index) {
  return index != SHN_UNDEF && index < file.sections().size() ? &file.sections()[index] : nullptr;
}

const Section* section_holding(const ElfFile& file, LinkAddress address) {
  const auto found = std::ranges::find_if(file.sections(), [&](const Section& each) { return each.contains(address); });
  return found == file.sections().end() ? nullptr : &*found;
}

}  // namespace

ElfSymbols::ElfSymbols(const ElfFile& file, const Section* table)
    : file_(file), entry_size_(file.is_64_bit() ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym)) {
  const Section* names = table ? section_at(file, table->link) : nullptr;
  if (!names) return;
  entries_ = file.contents(*table);
  names_ = file.contents(*names);
}

ElfSymbol ElfSymbols::operator[](size_t index) const {
  if (index >= size()) return {};
  ByteReader reader(entries_.subspan(index * entry_size_, entry_size_), file_.byte_order());
  ElfSymbol symbol;
  const auto name = reader.read<uint32_t>();
  if (!file_.is_64_bit()) {
    symbol.address = LinkAddress{reader.read<uint32_t>()};
    symbol.size = reader.read<uint32_t>();
  }
  const auto info = reader.read<uint8_t>();
  symbol.type = ELF64_ST_TYPE(info);
  symbol.binding = ELF64_ST_BIND(info);
  symbol.visibility = ELF64_ST_VISIBILITY(reader.read<uint8_t>());
  const auto section = reader.read<uint16_t>();
  if (file_.is_64_bit()) {
    symbol.address = LinkAddress{reader.read<uint64_t>()};
    symbol.size = reader.read<uint64_t>();
  }
  if (section != SHN_UNDEF && section < SHN_LORESERVE)
    symbol.section = file_.has_section_headers() ? section_at(file_, section) : section_holding(file_, symbol.address);
  if (file_.type() == ET_REL && symbol.section) symbol.address = symbol.section->address + raw(symbol.address);
  if (name < names_.size()) symbol.name = text_until_nul(names_.subspan(name));
  return symbol;
}

Relocations::Relocations(const ElfFile& file, const Section& table)
    : entries_(table.type == SHT_RELA && file.is_64_bit() ? file.contents(table) : ByteSpan()),
      order_(file.byte_order()),
      symbols_(file, section_at(file, table.link)) {}

Relocation Relocations::operator[](size_t index) const {
  ByteReader reader(entries_.subspan(index * entry_size, entry_size), order_);
  const auto place = reader.read<uint64_t>();
  const auto info = reader.read<uint64_t>();
  return {place, static_cast<uint32_t>(ELF64_R_TYPE(info)), static_cast<uint32_t>(ELF64_R_SYM(info)),
          reader.read<int64_t>()};
}

}  // namespace sonde::image
