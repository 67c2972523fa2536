#include "image/jit/jit_elf.h"

#include <dwarf.h>
#include <elf.h>

#include <map>

#include "base/byte_reader.h"
#include "base/byte_writer.h"

namespace sonde::image {
namespace {

// Addresses in the file equal its offsets.
constexpr uint64_t jit_code_offset = 0x100;
constexpr uint16_t jit_dwarf_version = 4;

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

Bytes encode_jit_line_table(std::span<const JitLine> lines, uint64_t code_size) {
  Bytes bytes;
  ByteWriter writer(bytes);
  writer.write<uint32_t>(0);
  writer.write<uint16_t>(jit_dwarf_version);
  const size_t header_length_at = writer.size();
  writer.write<uint32_t>(0);
  // Steps of one byte, rows are statements, no special opcode in use; the standard opcodes' operands; no folders.
  write_octets(writer, {1, 1, 1, 0, 1, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 0});
  std::map<std::string_view, int64_t> file_numbers;
  for (const JitLine& line : lines) {
    if (!file_numbers.emplace(line.file, file_numbers.size() + 1).second) continue;
    writer.write_padded_string(line.file.empty() ? "?" : line.file, 1);
    write_octets(writer, {0, 0, 0});  // Folder, time and size.
  }
  writer.write<uint8_t>(0);
  patch_dwarf_length(writer, header_length_at);

  const auto write_step = [&writer](uint8_t opcode, int64_t operand) {
    writer.write<uint8_t>(opcode);
    write_leb128(writer, operand);
  };
  write_octets(writer, {0, 1 + sizeof(uint64_t), DW_LNE_set_address});
  writer.write<uint64_t>(jit_code_offset);
  JitLine last{.line = 1};
  for (const JitLine& line : lines) {
    write_step(DW_LNS_set_file, file_numbers[line.file]);
    write_step(DW_LNS_advance_pc, static_cast<int64_t>(line.offset - last.offset));
    write_step(DW_LNS_advance_line, int64_t{line.line} - last.line);
    writer.write<uint8_t>(DW_LNS_copy);
    last = line;
  }
  write_step(DW_LNS_advance_pc, static_cast<int64_t>(code_size - last.offset));
  write_octets(writer, {0, 1, DW_LNE_end_sequence});
  patch_dwarf_length(writer, 0);
  return bytes;
}

Bytes encode_jit_abbreviations() {
  Bytes bytes;
  ByteWriter writer(bytes);
  write_octets(writer, {1, DW_TAG_compile_unit, DW_CHILDREN_no, DW_AT_name, DW_FORM_string, DW_AT_stmt_list,
                        DW_FORM_sec_offset, DW_AT_low_pc, DW_FORM_addr, DW_AT_high_pc, DW_FORM_data8, 0, 0, 0});
  return bytes;
}

Bytes encode_jit_unit(std::string_view file, uint64_t code_size) {
  Bytes bytes;
  ByteWriter writer(bytes);
  writer.write<uint32_t>(0);
  writer.write<uint16_t>(jit_dwarf_version);
  writer.write<uint32_t>(0);                    // Where its abbreviations are.
  write_octets(writer, {sizeof(uint64_t), 1});  // The size of an address, and the one abbreviation.
  writer.write_padded_string(file, 1);
  writer.write<uint32_t>(0);
  writer.write<std::array<uint64_t, 2>>({jit_code_offset, code_size});
  patch_dwarf_length(writer, 0);
  return bytes;
}

class JitElfBuilder {
 public:
  JitElfBuilder() : bytes_(jit_code_offset), sections_(1), names_(1) {}

  // Returns its index.
  uint16_t add(std::string_view name, ByteSpan content, Elf64_Shdr header) {
    bytes_.resize(align_up(bytes_.size(), std::max<uint64_t>(header.sh_addralign, 1)));
    header.sh_name = add_name(name);
    header.sh_offset = bytes_.size();
    header.sh_addr = header.sh_flags & SHF_ALLOC ? header.sh_offset : 0;
    header.sh_size = content.size();
    ByteWriter(bytes_).append(content);
    sections_.push_back(header);
    return sections_.size() - 1;
  }

  // A segment from the start of one section to the end of another.
  void add_segment(uint32_t type, uint32_t flags, uint16_t first, uint16_t last) {
    const uint64_t start = sections_[first].sh_offset,
                   size = sections_[last].sh_offset + sections_[last].sh_size - start;
    segments_.push_back({type, flags, start, start, start, size, size, 4});
  }

  uint32_t add_name(std::string_view name) {
    const uint32_t place = names_.size();
    ByteWriter(names_).write_padded_string(name, 1);
    return place;
  }

  // One string table serves sections and symbols. It must be the next section.
  uint16_t next_index() const { return sections_.size(); }

  Bytes finish(uint16_t machine) {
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

 private:
  static_assert(sizeof(Elf64_Ehdr) + 3 * sizeof(Elf64_Phdr) <= jit_code_offset);

  Bytes bytes_;
  std::vector<Elf64_Shdr> sections_;
  std::vector<Elf64_Phdr> segments_;
  Bytes names_;
};

// The tables refer to the code by distance, so they go where the format says: at the next multiple of eight after it.
// Returns how many of their bytes the runtime has in memory.
uint64_t add_jit_code(JitElfBuilder& elf, const JitFunction& function) {
  const uint16_t text =
      elf.add(".text", function.code, {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC | SHF_EXECINSTR});
  const auto [frames, index, mapped_size] = split_unwind_info(function);
  if (frames.empty()) {
    elf.add_segment(PT_LOAD, PF_R | PF_X, text, text);
    return 0;
  }
  elf.add(".eh_frame", frames, {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC, .sh_addralign = 8});
  const uint16_t last = elf.add(".eh_frame_hdr", index, {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC});
  elf.add_segment(PT_LOAD, PF_R | PF_X, text, last);
  elf.add_segment(PT_GNU_EH_FRAME, PF_R, last, last);
  return mapped_size;
}

void add_jit_build_id(JitElfBuilder& elf, const BuildId& id) {
  Bytes note;
  ByteWriter writer(note);
  writer.write<Elf64_Nhdr>({sizeof "GNU", static_cast<uint32_t>(id.bytes().size()), NT_GNU_BUILD_ID});
  writer.write_padded_string("GNU", 4);
  writer.append(id.bytes());
  const uint16_t section =
      elf.add(".note.gnu.build-id", note, {.sh_type = SHT_NOTE, .sh_flags = SHF_ALLOC, .sh_addralign = 4});
  elf.add_segment(PT_NOTE, PF_R, section, section);
}

void add_jit_lines(JitElfBuilder& elf, std::vector<JitLine> lines, uint64_t code_size) {
  std::erase_if(lines, [code_size](const JitLine& line) { return line.offset >= code_size; });
  if (lines.empty()) return;
  std::ranges::stable_sort(lines, {}, &JitLine::offset);
  lines.front().offset = 0;  // The prologue counts as the first line.
  elf.add(".debug_line", encode_jit_line_table(lines, code_size), {.sh_type = SHT_PROGBITS});
  elf.add(".debug_abbrev", encode_jit_abbreviations(), {.sh_type = SHT_PROGBITS});
  elf.add(".debug_info", encode_jit_unit(lines.front().file, code_size), {.sh_type = SHT_PROGBITS});
}

}  // namespace

JitElf make_jit_elf(const JitDump& dump, const JitFunction& function, const BuildId& id) {
  JitElfBuilder elf;
  const uint64_t size = function.code.size();
  const uint16_t text = elf.next_index();
  const uint64_t mapped_tables = add_jit_code(elf, function);
  add_jit_build_id(elf, id);
  add_jit_lines(elf, dump.lines_of(function), size);
  const std::array<Elf64_Sym, 2> symbols = {Elf64_Sym{},
                                            {elf.add_name(function.symbol.name), ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                                             STV_DEFAULT, text, jit_code_offset, size}};
  elf.add(".symtab", std::as_bytes(std::span(symbols)),
          {.sh_type = SHT_SYMTAB,
           .sh_link = elf.next_index() + 1U,
           .sh_info = 1,
           .sh_addralign = 8,
           .sh_entsize = sizeof(Elf64_Sym)});
  return {elf.finish(dump.machine()), FileOffset{jit_code_offset},
          mapped_tables ? align_up(size, 8) + mapped_tables : size};
}

}  // namespace sonde::image
