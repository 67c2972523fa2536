#include "image/dwarf/dwarf_handle.h"

#include "base/byte_writer.h"

namespace sonde::image {
namespace {

// The headers of an ELF file in the given byte order: the null section, the table of names, then one-byte sections.
Bytes headers_for(std::span<const std::string_view> section_names, ByteOrder order) {
  const auto set = [order]<typename T>(T& field, uint64_t value) {
    field = order == ByteOrder::native ? static_cast<T>(value) : swap_bytes(static_cast<T>(value));
  };
  std::string names(1, '\0');
  std::vector<Elf64_Shdr> sections(2);
  for (const std::string_view name : section_names) {
    Elf64_Shdr& section = sections.emplace_back();
    set(section.sh_name, names.size());
    set(section.sh_type, SHT_PROGBITS);
    set(section.sh_size, 1);
    names.append(name).push_back('\0');
  }
  set(sections[1].sh_type, SHT_STRTAB);
  set(sections[1].sh_offset, sizeof(Elf64_Ehdr) + sections.size() * sizeof(Elf64_Shdr));
  set(sections[1].sh_size, names.size());

  const bool little = (order == ByteOrder::native) == (std::endian::native == std::endian::little);
  Elf64_Ehdr header{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, 0, EV_CURRENT}};
  header.e_ident[EI_DATA] = little ? ELFDATA2LSB : ELFDATA2MSB;
  set(header.e_shoff, sizeof header);
  set(header.e_shentsize, sizeof(Elf64_Shdr));
  set(header.e_shnum, sections.size());
  set(header.e_shstrndx, 1);

  Bytes bytes;
  ByteWriter writer(bytes);
  writer.write<Elf64_Ehdr>(header);
  writer.append(std::as_bytes(std::span(sections)));
  writer.append(as_bytes(names));
  return bytes;
}

}  // namespace

Bytes make_elf_of_sections(std::span<const DebugSections::Entry> sections) {
  std::vector<std::string_view> names(sections.size());
  std::ranges::transform(sections, names.begin(), &DebugSections::Entry::name);
  Bytes file = headers_for(names, ByteOrder::native);
  size_t header = sizeof(Elf64_Ehdr) + 2 * sizeof(Elf64_Shdr);
  for (const DebugSections::Entry& section : sections) {
    store_at<Elf64_Off>(&file[header + offsetof(Elf64_Shdr, sh_offset)], file.size());
    store_at<Elf64_Xword>(&file[header + offsetof(Elf64_Shdr, sh_size)], section.bytes.size());
    ByteWriter(file).append(section.bytes);
    header += sizeof(Elf64_Shdr);
  }
  return file;
}

// Given the real file, libdw would inflate every debug section anew for each thread, and fail on zstd. So it gets a
// stand-in whose sections are then pointed at ours.
DwarfHandle::DwarfHandle(std::span<const DebugSections::Entry> sections, ByteOrder order) {
  std::vector<std::string_view> names;
  for (const auto& entry : sections) names.push_back(entry.name);
  names.emplace_back(".debug_frame");  // Never read, but libdw refuses a supplement that has only strings.
  headers_ = headers_for(names, order);
  elf_ = read_elf(headers_);
  size_t index = 2;
  for (const auto& entry : sections) {
    Elf_Scn* section = elf_getscn(elf_.get(), index++);
    // Which of the two libdw reads depends on its version.
    for (Elf_Data* data : {elf_getdata(section, nullptr), elf_rawdata(section, nullptr)}) {
      if (!data) return;
      data->d_buf = const_cast<std::byte*>(entry.bytes.data());
      data->d_size = entry.bytes.size();
    }
  }
  dwarf_.reset(dwarf_begin_elf(elf_.get(), DWARF_C_READ, nullptr));
}

DwarfHandle::DwarfHandle(const DebugSections& sections, const DebugSections* supplement)
    : DwarfHandle(sections.entries(), sections.file().byte_order()) {
  if (!dwarf_ || !supplement) return;
  supplement_ = std::make_unique<DwarfHandle>(*supplement, nullptr);
  if (supplement_->get()) dwarf_setalt(dwarf_.get(), supplement_->get());
}

DwarfHandle::DwarfHandle(const ElfFile& file) {
  auto fd = open_regular_file(file.path());
  if (!fd || read_build_id(fd->get()) != file.build_id()) return;
  fd_ = *std::move(fd);
  dwarf_.reset(dwarf_begin(fd_.get(), DWARF_C_READ));
}

std::string_view text_attribute(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr(&entry, name, &attribute));
  return text ? text : "";
}

}  // namespace sonde::image
