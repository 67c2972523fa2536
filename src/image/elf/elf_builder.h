// Makes a small ELF library of code that never was in a file, for tools that read only those.
#pragma once
#include <elf.h>

#include <map>

#include "base/build_id.h"
#include "image/image.h"

namespace sonde::image {

// Where each line of source starts in the code, for DWARF. The names must outlive it.
class LineRows {
 public:
  void add(uint64_t offset, std::string_view file, uint32_t line);  // By offset, from the start of the code.

 private:
  friend class ElfBuilder;

  Bytes program_;
  std::map<std::string_view, int64_t> file_numbers_;
  std::vector<std::string_view> files_;
  uint64_t offset_ = 0;
  std::optional<std::string_view> file_;
  uint32_t line_ = 1;
};

// Addresses in the file equal its offsets.
class ElfBuilder {
 public:
  static constexpr uint64_t code_offset = 0x100;  // The code must be the first section.

  ElfBuilder() : bytes_(code_offset), sections_(1), names_(1) {}

  // Returns its index.
  uint16_t add(std::string_view name, ByteSpan content, Elf64_Shdr header);
  uint16_t add_code(ByteSpan code);
  // From the start of one section to the end of another. There is room for two, beside that of the build id.
  void add_segment(uint32_t type, uint32_t flags, uint16_t first, uint16_t last);
  void add_build_id(const BuildId& id);
  void add_lines(const LineRows& rows, uint64_t code_size);
  Bytes finish(std::span<const Symbol> functions, uint16_t machine);

 private:
  static_assert(sizeof(Elf64_Ehdr) + 3 * sizeof(Elf64_Phdr) <= code_offset);

  uint32_t add_name(std::string_view name);

  Bytes bytes_;
  std::vector<Elf64_Shdr> sections_;
  std::vector<Elf64_Phdr> segments_;
  Bytes names_;  // One string table serves sections and symbols.
};

}  // namespace sonde::image
