#include "image/jit/jit_elf.h"

#include "image/elf/elf_builder.h"

namespace sonde::image {
namespace {

// The tables refer to the code by distance, so they go where the format says: at the next multiple of eight after it.
// Returns how many of their bytes the runtime has in memory.
uint64_t add_jit_code(ElfBuilder& elf, const JitFunction& function) {
  const uint16_t text = elf.add_code(function.code);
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

void add_jit_lines(ElfBuilder& elf, std::vector<JitLine> lines, uint64_t code_size) {
  std::erase_if(lines, [code_size](const JitLine& line) { return line.offset >= code_size; });
  if (lines.empty()) return;
  std::ranges::stable_sort(lines, {}, &JitLine::offset);
  lines.front().offset = 0;  // The prologue counts as the first line.
  LineRows rows;
  for (const JitLine& line : lines) rows.add(line.offset, line.file, line.line);
  elf.add_lines(rows, code_size);
}

}  // namespace

JitElf make_jit_elf(const JitDump& dump, const JitFunction& function, const BuildId& id) {
  ElfBuilder elf;
  const uint64_t size = function.code.size();
  const uint64_t mapped_tables = add_jit_code(elf, function);
  elf.add_build_id(id);
  add_jit_lines(elf, dump.lines_of(function), size);
  const Symbol symbol{LinkAddress{ElfBuilder::code_offset}, size, function.symbol.name};
  return {elf.finish({&symbol, 1}, dump.machine()), FileOffset{ElfBuilder::code_offset},
          mapped_tables ? align_up(size, 8) + mapped_tables : size};
}

}  // namespace sonde::image
