// The entries of an ELF file's symbol and relocation sections, read in place.
#pragma once
#include "image/elf/elf_file.h"

namespace sonde::image {

struct ElfSymbol {
  std::string_view name;
  LinkAddress address{};
  uint64_t size = 0;
  const Section* section = nullptr;  // Null if it is undefined or absolute.
  uint8_t type = 0;                  // STT_*
  uint8_t binding = 0;               // STB_*
  uint8_t visibility = 0;            // STV_*
};

class ElfSymbols {
 public:
  ElfSymbols(const ElfFile& file, const Section* table);  // Null gives none.

  size_t size() const { return entries_.size() / entry_size_; }
  ElfSymbol operator[](size_t index) const;  // Blank beyond the end.

 private:
  const ElfFile& file_;
  size_t entry_size_;
  ByteSpan entries_;
  ByteSpan names_;
};

struct Relocation {
  uint64_t place = 0;
  uint32_t type = 0;
  uint32_t symbol = 0;
  int64_t addend = 0;
};

// Those of a 64-bit SHT_RELA section; any other has none.
class Relocations {
 public:
  Relocations(const ElfFile& file, const Section& table);

  size_t size() const { return entries_.size() / entry_size; }
  Relocation operator[](size_t index) const;
  const ElfSymbols& symbols() const { return symbols_; }

 private:
  static constexpr size_t entry_size = 24;

  ByteSpan entries_;
  ByteOrder order_;
  ElfSymbols symbols_;
};

}  // namespace sonde::image
