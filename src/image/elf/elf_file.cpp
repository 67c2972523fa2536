#include "image/elf/elf_file.h"

#include <elfutils/libdwelf.h>

#include "base/byte_reader.h"
#include "base/file.h"
#include "image/elf/decompress.h"
#include "image/elf/dynamic_sections.h"
#include "image/elf/libelf_handle.h"

namespace sonde::image {
namespace {

constexpr uint32_t elf_compress_zstd = 2;  // Newer than Debian 12's <elf.h>.
constexpr ByteOrder big_endian_order = std::endian::native == std::endian::big ? ByteOrder::native : ByteOrder::swapped;

BuildId build_id_of(Elf* elf) {
  const void* bytes = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
  return size > 0 ? BuildId({static_cast<const std::byte*>(bytes), static_cast<size_t>(size)}) : BuildId();
}

std::vector<Segment> read_segments(Elf* elf) {
  std::vector<Segment> segments;
  size_t count = 0;
  if (elf_getphdrnum(elf, &count) != 0) return segments;
  GElf_Phdr header;
  for (size_t index = 0; index < count && gelf_getphdr(elf, static_cast<int>(index), &header); ++index) {
    segments.push_back({header.p_type, header.p_flags, FileOffset{header.p_offset}, LinkAddress{header.p_vaddr},
                        header.p_filesz, header.p_memsz});
  }
  return segments;
}

std::vector<GElf_Shdr> read_section_headers(Elf* elf) {
  std::vector<GElf_Shdr> headers;
  for (GElf_Shdr header; gelf_getshdr(elf_getscn(elf, headers.size()), &header);) headers.push_back(header);
  return headers;
}

// A module's sections have no addresses. The kernel puts its lasting code together, in the file's order; whatever
// else is loaded goes where no sample can meet it.
void lay_out_module(std::span<Section> sections) {
  uint64_t text_end = 0;
  uint64_t rest_end = uint64_t{1} << 30;
  for (Section& section : sections) {
    if (!(section.flags & SHF_ALLOC)) continue;
    uint64_t& end = (section.flags & SHF_EXECINSTR) && !section.name.starts_with(".init") ? text_end : rest_end;
    section.address = LinkAddress{align_up(end, std::max<uint64_t>(section.alignment, 1))};
    end = raw(section.address) + section.size;
  }
}

// The GNU form that came before SHF_COMPRESSED.
bool is_zdebug(std::string_view name) { return name.starts_with(".zdebug_"); }

}  // namespace

ElfFile::Opened ElfFile::open(const std::string& path, FileOffset start) {
  return parse(SONDE_TRY(FileBytes::map(path)), path, start);
}

ElfFile::Opened ElfFile::from_descriptor(int fd, const std::string& path) {
  return parse(SONDE_TRY(FileBytes::map(fd, path)), path);
}

ElfFile::Opened ElfFile::from_memory(Bytes bytes, const std::string& name) {
  return parse(FileBytes(std::move(bytes)), name);
}

ElfFile::Opened ElfFile::parse(FileBytes file, const std::string& path, FileOffset start) {
  if (const auto method = raw(start) == 0 ? compression_of_file(file.bytes()) : std::nullopt) {
    auto unpacked = decompress(*method, file.bytes());
    if (!unpacked) return fail("cannot read " + path, "its compressed data is damaged");
    file = FileBytes(*std::move(unpacked));
  }
  std::shared_ptr<ElfFile> elf(new ElfFile(std::move(file), path));
  SONDE_TRY(elf->read_headers(std::min<uint64_t>(raw(start), elf->bytes().size())));
  elf->release_pages();
  return elf;
}

Result<> ElfFile::read_headers(uint64_t start) {
  const ElfHandle elf = read_elf(bytes().subspan(start));
  GElf_Ehdr header;
  if (!elf || !gelf_getehdr(elf.get(), &header)) return fail("cannot read " + path_, "it is not an ELF file");
  machine_ = header.e_machine;
  type_ = header.e_type;
  is_64_bit_ = header.e_ident[EI_CLASS] == ELFCLASS64;
  const bool same_order = (header.e_ident[EI_DATA] == ELFDATA2MSB) == (std::endian::native == std::endian::big);
  byte_order_ = same_order ? ByteOrder::native : ByteOrder::swapped;
  entry_point_ = LinkAddress{header.e_entry};
  build_id_ = build_id_of(elf.get());
  segments_ = read_segments(elf.get());
  for (Segment& segment : segments_) segment.offset = segment.offset + start;

  const std::vector<GElf_Shdr> headers = read_section_headers(elf.get());
  ByteSpan names;
  if (size_t index = 0; elf_getshdrstrndx(elf.get(), &index) == 0 && index < headers.size()) {
    names = slice(FileOffset{start + headers[index].sh_offset}, headers[index].sh_size);
  }
  for (const GElf_Shdr& each : headers) {
    sections_.push_back({each.sh_name < names.size() ? text_until_nul(names.subspan(each.sh_name)) : "",
                         sections_.size(), each.sh_type, each.sh_flags, LinkAddress{each.sh_addr},
                         FileOffset{start + each.sh_offset}, each.sh_size, each.sh_link, each.sh_info,
                         each.sh_addralign, each.sh_entsize});
  }
  has_section_headers_ = sections_.size() > 1;
  if (!has_section_headers_ && type_ != ET_CORE) sections_ = sections_from_segments(*this);
  if (type_ == ET_REL) lay_out_module(sections_);
  inflated_.resize(sections_.size());
  return {};
}

const Section* ElfFile::section(std::string_view name) const {
  const auto found = std::ranges::find_if(sections_, [name](const Section& each) {
    return each.name == name || (is_zdebug(each.name) && name.ends_with(each.name.substr(2)));
  });
  return found == sections_.end() ? nullptr : &*found;
}

const Section* ElfFile::section_of_type(uint32_t type) const {
  const auto found = std::ranges::find(sections_, type, &Section::type);
  return found == sections_.end() ? nullptr : &*found;
}

ByteSpan ElfFile::contents(const Section& section) const {
  if (section.type == SHT_NOBITS) return {};
  const ByteSpan stored = slice(section.offset, section.size);
  if (!(section.flags & SHF_COMPRESSED) && !is_zdebug(section.name)) return stored;
  return inflated_[section.index].get([&] {
    Bytes inflated = inflate(section, stored);
    release_pages();
    return inflated;
  });
}

ByteSpan ElfFile::contents(std::string_view section_name) const {
  const Section* found = section(section_name);
  return found ? contents(*found) : ByteSpan();
}

Bytes ElfFile::inflate(const Section& section, ByteSpan stored) const {
  const bool standard = section.flags & SHF_COMPRESSED;
  ByteReader reader(stored, standard ? byte_order_ : big_endian_order);
  const auto type = reader.read<uint32_t>();  // "ZLIB" in the older form.
  if (standard && is_64_bit_) reader.take(4);
  const uint64_t size = !standard || is_64_bit_ ? reader.read<uint64_t>() : reader.read<uint32_t>();
  if (standard) reader.take(is_64_bit_ ? 8 : 4);
  if (!reader.ok()) return {};
  return decompress(type == elf_compress_zstd ? Compression::zstd : Compression::zlib, reader.rest(), size)
      .value_or(Bytes());
}

ByteSpan ElfFile::slice(FileOffset offset, uint64_t size) const {
  ByteReader reader(bytes());
  reader.take(raw(offset));
  return reader.take(size);
}

ByteSpan ElfFile::bytes_from(LinkAddress address) const {
  for (const Segment& segment : segments_) {
    if (segment.type != PT_LOAD || address < segment.address) continue;
    const uint64_t into = address - segment.address;
    if (into < segment.file_size) return slice(segment.offset + into, segment.file_size - into);
  }
  return {};
}

std::optional<LinkAddress> ElfFile::link_address(FileOffset offset) const {
  for (const Segment& segment : segments_) {
    if (segment.type != PT_LOAD || offset < segment.offset) continue;
    if (offset - segment.offset < segment.file_size) return segment.address + (offset - segment.offset);
  }
  return std::nullopt;
}

std::optional<FileOffset> ElfFile::file_offset(LinkAddress address) const {
  const ByteSpan rest = bytes_from(address);
  if (rest.empty()) return std::nullopt;
  return FileOffset{static_cast<uint64_t>(rest.data() - bytes().data())};
}

FileOffset find_embedded_elf(const std::string& path, FileOffset mapped) {
  constexpr uint64_t page = 4096, max_distance = 256 << 20;
  const Result<FileBytes> file = FileBytes::map(path);
  if (!file || raw(mapped) >= file->bytes().size()) return {};
  const auto has_code_at_mapping = [&](uint64_t start) {
    const ByteSpan bytes = file->bytes().subspan(start);
    const ElfHandle elf = as_text(bytes).starts_with(ELFMAG) ? read_elf(bytes) : nullptr;
    return elf && std::ranges::any_of(read_segments(elf.get()), [&](const Segment& segment) {
             const uint64_t offset = raw(mapped) - start;
             return segment.type == PT_LOAD && offset < raw(segment.offset) + segment.file_size &&
                    (start == 0 || ((segment.flags & PF_X) && offset + (64 << 10) > raw(segment.offset)));
           });
  };
  if (has_code_at_mapping(0)) return {};
  for (uint64_t start = raw(mapped) / page * page; start > 0 && raw(mapped) - start < max_distance; start -= page) {
    if (has_code_at_mapping(start)) return FileOffset{start};
  }
  return {};
}

BuildId read_build_id(int fd) {
  start_libelf();
  const ElfHandle elf(elf_begin(fd, ELF_C_READ, nullptr));
  return elf_kind(elf.get()) == ELF_K_ELF ? build_id_of(elf.get()) : BuildId();
}

BuildId build_id_in_notes(ByteSpan notes) {
  for (ByteReader reader(notes); reader.remaining() > 0;) {
    const auto name_size = reader.read<uint32_t>();
    const auto size = reader.read<uint32_t>();
    const auto type = reader.read<uint32_t>();
    const std::string_view name = text_until_nul(reader.take(align_up(name_size, 4)));
    const ByteSpan value = reader.take(align_up(size, 4));
    if (reader.ok() && type == NT_GNU_BUILD_ID && name == "GNU") return BuildId(value.first(size));
  }
  return {};
}

}  // namespace sonde::image
