#include "image/elf/elf_builder.h"

#include <dwarf.h>

#include "base/byte_writer.h"

namespace sonde::image {
namespace {

constexpr uint16_t built_dwarf_version = 4;

void write_leb128(ByteWriter& writer, int64_t value) {
  // The signed form. For a value that is not negative, it is a valid unsigned one too.
  for (; value < -64 || value >= 64; value >>= 7) writer.write<uint8_t>((value & 0x7f) | 0x80);
  writer.write<uint8_t>(value & 0x7f);
}

void write_octets(ByteWriter& writer, std::initializer_list<uint8_t> octets) {
  writer.append(std::as_bytes(std::span(octets)));
}

// Fills in a 32-bit length of all that follows it.
void patch_dwarf_length(ByteWriter& writer, size_t at) { writer.patch<uint32_t>(at, writer.size() - at - 4); }

void write_line_step(ByteWriter& writer, uint8_t opcode, int64_t operand) {
  writer.write<uint8_t>(opcode);
  write_leb128(writer, operand);
}

Bytes encode_line_table(std::span<const std::string_view> files, ByteSpan program, uint64_t bytes_after_last_row) {
  Bytes bytes;
  ByteWriter writer(bytes);
  writer.write<uint32_t>(0);
  writer.write<uint16_t>(built_dwarf_version);
  const size_t header_length_at = writer.size();
  writer.write<uint32_t>(0);
  // Steps of one byte, rows are statements, no special opcode in use; the standard opcodes' operands; no folders.
  write_octets(writer, {1, 1, 1, 0, 1, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 0});
  for (const std::string_view file : files) {
    writer.write_padded_string(file.empty() ? "?" : file, 1);
    write_octets(writer, {0, 0, 0});  // Folder, time and size.
  }
  writer.write<uint8_t>(0);
  patch_dwarf_length(writer, header_length_at);

  write_octets(writer, {0, 1 + sizeof(uint64_t), DW_LNE_set_address});
  writer.write<uint64_t>(ElfBuilder::code_offset);
  writer.append(program);
  write_line_step(writer, DW_LNS_advance_pc, static_cast<int64_t>(bytes_after_last_row));
  write_octets(writer, {0, 1, DW_LNE_end_sequence});
  patch_dwarf_length(writer, 0);
  return bytes;
}

Bytes encode_dwarf_abbreviations() {
  Bytes bytes;
  ByteWriter writer(bytes);
  write_octets(writer, {1, DW_TAG_compile_unit, DW_CHILDREN_no, DW_AT_name, DW_FORM_string, DW_AT_stmt_list,
                        DW_FORM_sec_offset, DW_AT_low_pc, DW_FORM_addr, DW_AT_high_pc, DW_FORM_data8, 0, 0, 0});
  return bytes;
}

Bytes encode_dwarf_unit(std::string_view file, uint64_t code_size) {
  Bytes bytes;
  ByteWriter writer(bytes);
  writer.write<uint32_t>(0);
  writer.write<uint16_t>(built_dwarf_version);
  writer.write<uint32_t>(0);                    // Where its abbreviations are.
  write_octets(writer, {sizeof(uint64_t), 1});  // The size of an address, and the one abbreviation.
  writer.write_padded_string(file, 1);
  writer.write<uint32_t>(0);
  writer.write<std::array<uint64_t, 2>>({ElfBuilder::code_offset, code_size});
  patch_dwarf_length(writer, 0);
  return bytes;
}

}  // namespace

void LineRows::add(uint64_t offset, std::string_view file, uint32_t line) {
  ByteWriter writer(program_);
  if (std::exchange(file_, file) != file) {
    const auto [number, is_new] = file_numbers_.emplace(file, files_.size() + 1);
    if (is_new) files_.push_back(file);
    write_line_step(writer, DW_LNS_set_file, number->second);
  }
  write_line_step(writer, DW_LNS_advance_pc, static_cast<int64_t>(offset - std::exchange(offset_, offset)));
  write_line_step(writer, DW_LNS_advance_line, int64_t{line} - std::exchange(line_, line));
  writer.write<uint8_t>(DW_LNS_copy);
}

uint16_t ElfBuilder::add(std::string_view name, ByteSpan content, Elf64_Shdr header) {
  bytes_.resize(align_up(bytes_.size(), std::max<uint64_t>(header.sh_addralign, 1)));
  header.sh_name = add_name(name);
  header.sh_offset = bytes_.size();
  header.sh_addr = header.sh_flags & SHF_ALLOC ? header.sh_offset : 0;
  header.sh_size = content.size();
  ByteWriter(bytes_).append(content);
  sections_.push_back(header);
  return sections_.size() - 1;
}

uint16_t ElfBuilder::add_code(ByteSpan code) {
  return add(".text", code, {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC | SHF_EXECINSTR});
}

void ElfBuilder::add_segment(uint32_t type, uint32_t flags, uint16_t first, uint16_t last) {
  const uint64_t start = sections_[first].sh_offset, size = sections_[last].sh_offset + sections_[last].sh_size - start;
  segments_.push_back({type, flags, start, start, start, size, size, 4});
}

uint32_t ElfBuilder::add_name(std::string_view name) {
  const uint32_t place = names_.size();
  ByteWriter(names_).write_padded_string(name, 1);
  return place;
}

void ElfBuilder::add_build_id(const BuildId& id) {
  Bytes note;
  ByteWriter writer(note);
  writer.write<Elf64_Nhdr>({sizeof "GNU", static_cast<uint32_t>(id.bytes().size()), NT_GNU_BUILD_ID});
  writer.write_padded_string("GNU", 4);
  writer.append(id.bytes());
  const uint16_t section =
      add(".note.gnu.build-id", note, {.sh_type = SHT_NOTE, .sh_flags = SHF_ALLOC, .sh_addralign = 4});
  add_segment(PT_NOTE, PF_R, section, section);
}

void ElfBuilder::add_lines(const LineRows& rows, uint64_t code_size) {
  if (rows.files_.empty()) return;
  add(".debug_line", encode_line_table(rows.files_, rows.program_, code_size - rows.offset_),
      {.sh_type = SHT_PROGBITS});
  add(".debug_abbrev", encode_dwarf_abbreviations(), {.sh_type = SHT_PROGBITS});
  add(".debug_info", encode_dwarf_unit(rows.files_.front(), code_size), {.sh_type = SHT_PROGBITS});
}

Bytes ElfBuilder::finish(std::span<const Symbol> functions, uint16_t machine) {
  constexpr uint16_t code_section = 1;
  std::vector<Elf64_Sym> symbols(1);
  for (const Symbol& function : functions) {
    symbols.push_back({add_name(function.name), ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), STV_DEFAULT, code_section,
                       raw(function.start), function.size});
  }
  add(".symtab", std::as_bytes(std::span(symbols)),
      {.sh_type = SHT_SYMTAB,
       .sh_link = static_cast<uint32_t>(sections_.size() + 1),
       .sh_info = 1,
       .sh_addralign = 8,
       .sh_entsize = sizeof(Elf64_Sym)});

  constexpr std::string_view table_name = ".strtab";
  Bytes names = names_;
  ByteWriter(names).write_padded_string(table_name, 1);
  Elf64_Ehdr header{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                    .e_type = ET_DYN,
                    .e_machine = machine,
                    .e_version = EV_CURRENT,
                    .e_phoff = sizeof(Elf64_Ehdr),
                    .e_ehsize = sizeof(Elf64_Ehdr),
                    .e_phentsize = sizeof(Elf64_Phdr),
                    .e_phnum = static_cast<uint16_t>(segments_.size()),
                    .e_shentsize = sizeof(Elf64_Shdr),
                    .e_shstrndx = add(table_name, names, {.sh_type = SHT_STRTAB})};
  header.e_shnum = sections_.size();
  header.e_shoff = align_up(bytes_.size(), 8);
  bytes_.resize(header.e_shoff);
  ByteWriter(bytes_).append(std::as_bytes(std::span(sections_)));
  store_at(bytes_.data(), header);
  std::ranges::copy(std::as_bytes(std::span(segments_)), bytes_.begin() + sizeof header);
  return std::move(bytes_);
}

}  // namespace sonde::image
