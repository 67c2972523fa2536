#include "image/elf/elf_referents.h"

#include <elf.h>

#include "image/elf/elf_tables.h"

namespace sonde::image {

RelocatedPlaces::RelocatedPlaces(const ElfFile& file) {
  const bool is_module = file.type() == ET_REL;
  const Section* slots = file.section(".got");
  for (const Section& table : file.sections()) {
    const Section* patched = table.info < file.sections().size() ? &file.sections()[table.info] : nullptr;
    if (is_module ? !patched || !(patched->flags & SHF_EXECINSTR) : !(table.flags & SHF_ALLOC)) continue;
    const Relocations relocations(file, table);
    for (size_t index = 0; index < relocations.size(); ++index) {
      const Relocation relocation = relocations[index];
      if (!is_module && !(slots && slots->contains(LinkAddress{relocation.place}))) continue;
      const ElfSymbol symbol = relocations.symbols()[relocation.symbol];
      if (!is_module) {
        const auto own = relocation.symbol == 0 ? std::optional(LinkAddress{}) : std::nullopt;
        places_.push_back({LinkAddress{relocation.place}, symbol.name, own, relocation.addend});
        continue;
      }
      const bool is_relative =
          file.machine() == EM_X86_64 && (relocation.type == R_X86_64_PC32 || relocation.type == R_X86_64_PLT32);
      places_.push_back({patched->address + relocation.place, symbol.name,
                         symbol.section ? std::optional(symbol.address) : std::nullopt, relocation.addend,
                         is_relative});
    }
  }
  std::ranges::stable_sort(places_, {}, &RelocationTarget::at);
}

std::optional<Referent> RelocatedPlaces::find(CodeRange range) const {
  const auto place = std::ranges::lower_bound(places_, range.start, {}, &RelocationTarget::at);
  if (place == places_.end() || place->at - range.start >= range.size) return std::nullopt;
  const uint64_t offset =
      place->addend + (place->counts_from_instruction_end ? range.start + range.size - place->at : 0);
  return place->symbol ? Referent{.address = *place->symbol + offset} : Referent{place->name, offset};
}

}  // namespace sonde::image
