#include "image/unwind/elf_unwind_table.h"

#include <elf.h>

#include "image/elf/elf_tables.h"
#include "image/unwind/frame_section.h"

namespace sonde::image {
namespace {

LinkedBytes linked_section(const ElfFile& file, std::string_view name) {
  const Section* section = file.section(name);
  return section ? LinkedBytes{section->address, file.contents(*section)} : LinkedBytes();
}

// Section headers can be stripped, but exceptions need the segment that leads to .eh_frame.
void add_loaded_parts(const ElfFile& file, UnwindSources& sources) {
  for (const Segment& segment : file.segments()) {
    const ByteSpan rest = file.bytes_from(segment.address);
    const LinkedBytes bytes{segment.address, rest.first(std::min<uint64_t>(rest.size(), segment.file_size))};
    if (bytes.bytes.empty()) continue;
    if (segment.type == PT_GNU_EH_FRAME) sources.eh_frame_header = bytes;
    if (segment.type == PT_LOAD && (segment.flags & PF_X)) sources.code.push_back(bytes);
  }
  const auto named = FrameSection::section_named_by(sources.eh_frame_header);
  sources.eh_frame = linked_section(file, ".eh_frame");
  if (named && *named != sources.eh_frame.start) sources.eh_frame = {*named, file.bytes_from(*named)};
}

std::vector<LinkAddress> function_symbols(const ElfFile& file) {
  std::vector<LinkAddress> starts;
  for (const uint32_t type : {SHT_SYMTAB, SHT_DYNSYM}) {
    const ElfSymbols symbols(file, file.section_of_type(type));
    for (size_t index = 0; index < symbols.size(); ++index) {
      const ElfSymbol symbol = symbols[index];
      const bool is_function = symbol.type == STT_FUNC || (symbol.type == STT_NOTYPE && symbol.binding != STB_LOCAL);
      if (is_function && symbol.section && (symbol.section->flags & SHF_EXECINSTR)) starts.push_back(symbol.address);
    }
  }
  return starts;
}

std::optional<UnwindCpu> unwind_cpu_of(const ElfFile& file) {
  if (file.byte_order() != ByteOrder::native) return std::nullopt;
  if (!file.is_64_bit()) return file.machine() == EM_386 ? std::optional(UnwindCpu::x86_32) : std::nullopt;
  if (file.machine() == EM_X86_64) return UnwindCpu::x86_64;
  return file.machine() == EM_AARCH64 ? std::optional(UnwindCpu::arm64) : std::nullopt;
}

}  // namespace

std::unique_ptr<UnwindTable> make_unwind_table(const ElfFile& file, std::function<const ElfFile*()> debug_file) {
  const std::optional<UnwindCpu> cpu = unwind_cpu_of(file);
  if (!cpu) return nullptr;
  UnwindSources sources{.cpu = *cpu};
  add_loaded_parts(file, sources);
  sources.debug_frame = [&file, debug_file = std::move(debug_file)] {
    if (const ByteSpan own = file.contents(".debug_frame"); !own.empty()) return own;
    const ElfFile* separate = debug_file ? debug_file() : nullptr;
    return separate ? separate->contents(".debug_frame") : ByteSpan();
  };
  for (const std::string_view name : {".plt", ".plt.sec", ".plt.got", ".iplt"}) {
    if (const LinkedBytes stubs = linked_section(file, name); !stubs.bytes.empty()) {
      sources.linkage_stubs.push_back(stubs);
    }
  }
  sources.release_pages = [&file] { file.release_pages(); };
  sources.go = find_go_table(file);
  sources.symbols = [&file] { return function_symbols(file); };
  if (raw(file.entry_point()) != 0) sources.entry_point = file.entry_point();
  sources.is_python = file.section(".PyRuntime") != nullptr;
  return std::make_unique<UnwindTable>(std::move(sources));
}

}  // namespace sonde::image
