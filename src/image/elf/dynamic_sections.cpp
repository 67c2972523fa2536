#include "image/elf/dynamic_sections.h"

#include <elf.h>

#include <map>

#include "base/byte_reader.h"

namespace sonde::image {
namespace {

std::map<uint64_t, uint64_t> read_dynamic_entries(const ElfFile& file) {
  std::map<uint64_t, uint64_t> entries;
  const auto segment = std::ranges::find(file.segments(), uint32_t{PT_DYNAMIC}, &Segment::type);
  if (segment == file.segments().end()) return entries;
  ByteReader reader(file.bytes_from(segment->address), file.byte_order());
  const auto word = [&] { return file.is_64_bit() ? reader.read<uint64_t>() : reader.read<uint32_t>(); };
  while (const uint64_t tag = word()) {
    const uint64_t value = word();
    if (tag < DT_NUM || tag == DT_GNU_HASH) entries.emplace(tag, value);
  }
  return entries;
}

// No entry gives the number of symbols. The older hash table does, and in GNU's the last chain ends at the last symbol.
uint64_t count_dynamic_symbols(const ElfFile& file, const std::map<uint64_t, uint64_t>& entries) {
  const bool is_gnu = !entries.contains(DT_HASH);
  const auto table = entries.find(is_gnu ? DT_GNU_HASH : DT_HASH);
  if (table == entries.end()) return 0;
  ByteReader reader(file.bytes_from(LinkAddress{table->second}), file.byte_order());
  const auto buckets = reader.read<uint32_t>(), first_hashed = reader.read<uint32_t>();
  if (!is_gnu) return first_hashed;
  const auto filter_words = reader.read<uint32_t>();
  reader.take(4 + uint64_t{filter_words} * (file.is_64_bit() ? 8 : 4));
  uint64_t last = 0;
  for (uint32_t bucket = 0; bucket < buckets && reader.ok(); ++bucket)
    last = std::max<uint64_t>(last, reader.read<uint32_t>());
  if (last < first_hashed) return first_hashed;
  reader.take(4 * (last - first_hashed));
  while (reader.read<uint32_t>() % 2 == 0 && reader.ok()) ++last;
  return last + 1;
}

}  // namespace

std::vector<Section> sections_from_segments(const ElfFile& file) {
  constexpr size_t max_segments = 64;
  std::vector<Section> sections(1);
  for (const Segment& segment : file.segments()) {
    if (segment.type != PT_LOAD || sections.size() > max_segments) continue;
    const bool is_code = (segment.flags & PF_X) != 0;
    sections.push_back({is_code ? ".text" : ".data", sections.size(), SHT_PROGBITS,
                        SHF_ALLOC | (is_code ? uint64_t{SHF_EXECINSTR} : 0), segment.address, segment.offset,
                        segment.file_size});
  }
  std::map<uint64_t, uint64_t> entries = read_dynamic_entries(file);
  const uint64_t count = count_dynamic_symbols(file, entries);
  const LinkAddress symbols{entries[DT_SYMTAB]}, names{entries[DT_STRTAB]};
  const std::optional<FileOffset> symbols_at = file.file_offset(symbols), names_at = file.file_offset(names);
  if (!symbols_at || !names_at) return sections;
  const auto names_index = static_cast<uint32_t>(sections.size());
  sections.push_back({".dynstr", names_index, SHT_STRTAB, 0, names, *names_at, entries[DT_STRSZ]});
  sections.push_back({".dynsym", sections.size(), SHT_DYNSYM, 0, symbols, *symbols_at,
                      count * (file.is_64_bit() ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym)), names_index});
  return sections;
}

}  // namespace sonde::image
