#include "image/dwarf/debug_sections.h"

#include <elf.h>

#include "base/byte_reader.h"
#include "image/elf/elf_tables.h"

namespace sonde::image {
namespace {

// In bytes. 0 for any kind that debug sections do not use for addresses and offsets.
size_t width_of_relocation(uint16_t machine, uint32_t type) {
  const bool x86 = machine == EM_X86_64;
  if (!x86 && machine != EM_AARCH64) return 0;
  if (type == (x86 ? R_X86_64_64 : R_AARCH64_ABS64)) return 8;
  return type == (x86 ? R_X86_64_32 : R_AARCH64_ABS32) ? 4 : 0;
}

// DWARF 5's form of the link, which both files carry.
std::optional<SupplementLink> read_debug_sup(const ElfFile& file) {
  ByteReader reader(file.contents(".debug_sup"));
  reader.take(3);  // Version, and which of the two this is.
  const std::string path(reader.read_c_string());
  const BuildId id(reader.take(reader.read<uint8_t>()));
  return reader.ok() ? std::optional(SupplementLink{path, id}) : std::nullopt;
}

}  // namespace

DebugSections::DebugSections(std::shared_ptr<const ElfFile> file, Extent extent) : file_(std::move(file)) {
  std::vector<std::string_view> names = {".debug_info", ".debug_abbrev",   ".debug_line",
                                         ".debug_str",  ".debug_line_str", ".debug_str_offsets",
                                         ".debug_addr", ".debug_ranges",   ".debug_rnglists"};
  if (extent == Extent::everything) {
    names.insert(names.end(), {".debug_aranges", ".debug_loc", ".debug_loclists", ".debug_types", ".debug_frame"});
  }
  for (const std::string_view name : names) {
    const Section* section = file_->section(name);
    if (!section) continue;
    ByteSpan bytes = file_->type() == ET_REL ? relocated(*section) : file_->contents(*section);
    // libdw trusts the last string to end.
    if (name.ends_with("_str")) bytes = bytes.first(as_text(bytes).rfind('\0') + 1);
    if (!bytes.empty()) entries_.push_back({name, bytes});
  }
}

ByteSpan DebugSections::bytes_of(std::string_view name) const {
  const auto entry = std::ranges::find(entries_, name, &Entry::name);
  return entry == entries_.end() ? ByteSpan() : entry->bytes;
}

// A kernel module's debug info has never been through a linker.
ByteSpan DebugSections::relocated(const Section& section) {
  const ByteSpan original = file_->contents(section);
  Bytes& copy = copies_.emplace_back(original.begin(), original.end());
  for (const Section& table : file_->sections()) {
    if (table.info != section.index) continue;
    const Relocations relocations(*file_, table);
    for (size_t index = 0; index < relocations.size(); ++index) {
      const Relocation relocation = relocations[index];
      const size_t width = width_of_relocation(file_->machine(), relocation.type);
      if (relocation.place >= copy.size() || width > copy.size() - relocation.place) continue;
      const uint64_t value = raw(relocations.symbols()[relocation.symbol].address) + relocation.addend;
      std::memcpy(&copy[relocation.place], &value, width);
    }
  }
  return copy;
}

bool has_dwarf(const ElfFile& file) {
  const Section* info = file.section(".debug_info");
  return info && info->type != SHT_NOBITS && info->size > 0;
}

std::optional<SupplementLink> supplement_link(const ElfFile& debug_file) {
  ByteReader reader(debug_file.contents(".gnu_debugaltlink"));
  const std::string path(reader.read_c_string());
  return reader.ok() ? SupplementLink{path, BuildId(reader.rest())} : read_debug_sup(debug_file);
}

bool is_supplement(const ElfFile& file, const SupplementLink& link) {
  const auto own = read_debug_sup(file);
  return (own ? own->id : file.build_id()) == link.id;
}

}  // namespace sonde::image
