#include "image/dwarf/split_package.h"

#include <dwarf.h>
#include <sys/mman.h>

#include <fmt/format.h>

#include "base/byte_reader.h"
#include "base/byte_writer.h"

namespace sonde::image {
namespace {

using DwoSections = std::vector<DebugSections::Entry>;

// By the number that heads a column of the index. Only those that say where functions and inlined calls are.
std::string_view packed_section_name(uint32_t column, bool is_dwarf_5) {
  constexpr uint32_t info = 1, abbreviations = 3, string_offsets = 6, range_lists = 8;
  if (column == info || column == abbreviations) return column == info ? ".debug_info.dwo" : ".debug_abbrev.dwo";
  if (column == string_offsets) return ".debug_str_offsets.dwo";
  return column == range_lists && is_dwarf_5 ? ".debug_rnglists.dwo" : "";
}

// The index is a hash table of ids, the row of each, and then tables of the offsets and sizes in each section.
DwoSections find_packed_unit(const ElfFile& package, uint64_t id) {
  ByteReader reader(package.contents(".debug_cu_index"));
  const auto version = reader.read<uint32_t>(), columns = reader.read<uint32_t>();
  const auto units = reader.read<uint32_t>(), slots = reader.read<uint32_t>();
  const ByteSpan ids = reader.take_array(slots, 8), rows = reader.take_array(slots, 4);
  const ByteSpan headings = reader.take_array(columns, 4);
  const ByteSpan offsets = reader.take_array(uint64_t{units} * columns, 4);
  const ByteSpan sizes = reader.take_array(uint64_t{units} * columns, 4);
  constexpr uint32_t max_columns = 16;
  if (!reader.ok() || (version != 2 && version != 5) || !std::has_single_bit(slots) || columns > max_columns) return {};

  uint32_t row = 0;
  for (uint64_t tries = 0, slot = id; tries < slots; ++tries, slot += id >> 32 | 1) {
    const size_t index = slot & (slots - 1);
    row = load<uint32_t>(&rows[4 * index]);
    if (row == 0 || load<uint64_t>(&ids[8 * index]) == id) break;
    row = 0;
  }
  DwoSections sections;
  for (size_t column = 0; row != 0 && row <= units && column < columns; ++column) {
    const std::string_view name = packed_section_name(load<uint32_t>(&headings[4 * column]), version == 5);
    const size_t cell = 4 * (size_t{row - 1} * columns + column);
    ByteReader whole(name.empty() ? ByteSpan() : package.contents(name));
    whole.take(load<uint32_t>(&offsets[cell]));
    if (const ByteSpan part = whole.take(load<uint32_t>(&sizes[cell])); !part.empty()) sections.push_back({name, part});
  }
  return sections;
}

// All units share one section of strings, which can be most of the package. Rewrites the offsets, and gives their
// strings.
Bytes take_own_strings(ByteSpan all, Bytes& offsets, size_t header_size) {
  Bytes strings(1);
  for (size_t at = header_size; at + 4 <= offsets.size() && strings.size() <= 2 * all.size(); at += 4) {
    const size_t offset = std::min<size_t>(load<uint32_t>(&offsets[at]), all.size());
    store_at<uint32_t>(&offsets[at], strings.size());
    ByteWriter(strings).append(as_bytes(text_until_nul(all.subspan(offset))));
    strings.emplace_back();
  }
  return strings;
}

// libdw finds a unit's addresses and ranges through these attributes of its skeleton.
void write_skeleton(Dwarf_Die& real, uint16_t version, uint8_t address_size, uint64_t id, const std::string& path,
                    Bytes& unit, Bytes& abbreviations) {
  const bool is_dwarf_5 = version >= 5;
  ByteWriter values(unit), forms(abbreviations);
  const auto describe = [&](unsigned name, uint8_t form) {
    if (name >= 0x80) forms.write<uint8_t>((name & 0x7f) | 0x80);  // LEB128, for the two bytes that GNU's names take.
    forms.write<std::array<uint8_t, 2>>({static_cast<uint8_t>(name >= 0x80 ? name >> 7 : name), form});
  };
  forms.write<std::array<uint8_t, 3>>(
      {1, static_cast<uint8_t>(is_dwarf_5 ? DW_TAG_skeleton_unit : DW_TAG_compile_unit), DW_CHILDREN_no});
  values.write<uint32_t>(0);
  values.write<uint16_t>(version);
  if (is_dwarf_5) values.write<std::array<uint8_t, 2>>({DW_UT_skeleton, address_size});
  values.write<uint32_t>(0);
  is_dwarf_5 ? values.write<uint64_t>(id) : values.write<uint8_t>(address_size);
  values.write<uint8_t>(1);

  describe(is_dwarf_5 ? DW_AT_dwo_name : DW_AT_GNU_dwo_name, DW_FORM_string);
  values.append(as_bytes({path.c_str(), path.size() + 1}));
  if (!is_dwarf_5) {
    describe(DW_AT_GNU_dwo_id, DW_FORM_data8);
    values.write<uint64_t>(id);
  }
  if (Dwarf_Addr base = 0; dwarf_lowpc(&real, &base) == 0) {
    describe(DW_AT_low_pc, DW_FORM_addr);
    address_size == 4 ? values.write<uint32_t>(base) : values.write<uint64_t>(base);
  }
  for (const unsigned name : {DW_AT_addr_base, DW_AT_GNU_addr_base, DW_AT_GNU_ranges_base, DW_AT_rnglists_base}) {
    Dwarf_Attribute attribute;
    if (!dwarf_attr(&real, name, &attribute) || attribute.form != DW_FORM_sec_offset) continue;
    describe(name, DW_FORM_sec_offset);
    values.write<uint32_t>(load<uint32_t>(reinterpret_cast<const std::byte*>(attribute.valp)));
  }
  forms.append_zeros(3);
  store_at<uint32_t>(unit.data(), unit.size() - sizeof(uint32_t));
}

}  // namespace

std::unique_ptr<UnpackedUnit> UnpackedUnit::find(const ElfFile& package, Dwarf_Die& skeleton,
                                                 const DebugSections& sections) {
  Dwarf_Half version = 0;
  uint64_t id = 0;
  uint8_t address_size = 0, offset_size = 0;
  dwarf_cu_info(skeleton.cu, &version, nullptr, nullptr, nullptr, &id, &address_size, &offset_size);
  if (offset_size != 4 || package.byte_order() != ByteOrder::native) return nullptr;
  DwoSections parts = find_packed_unit(package, id);
  const auto listed = std::ranges::find(parts, ".debug_str_offsets.dwo", &DebugSections::Entry::name);
  if (listed == parts.end()) return nullptr;
  Bytes offsets(listed->bytes.begin(), listed->bytes.end());
  const Bytes strings = take_own_strings(package.contents(".debug_str.dwo"), offsets, version >= 5 ? 8 : 0);
  listed->bytes = offsets;
  parts.push_back({".debug_str.dwo", strings});

  auto unit = std::make_unique<UnpackedUnit>();
  unit->file_ = UniqueFd(::memfd_create("dwo", MFD_CLOEXEC));
  if (!write_fully(unit->file_.get(), make_elf_of_sections(parts))) return nullptr;
  write_skeleton(skeleton, version, address_size, id, fmt::format("/proc/self/fd/{}", unit->file_.get()),
                 unit->skeleton_, unit->abbreviations_);
  DwoSections own = {{".debug_info", unit->skeleton_}, {".debug_abbrev", unit->abbreviations_}};
  for (const DebugSections::Entry& entry : sections.entries()) {
    if (entry.name == ".debug_addr" || entry.name == ".debug_ranges" || entry.name == ".debug_rnglists")
      own.push_back(entry);
  }
  Dwarf_CU* made = nullptr;
  dwarf_get_units(unit->handle_.emplace(own, ByteOrder::native).get(), nullptr, &made, nullptr, nullptr, nullptr,
                  &unit->entry_);
  return unit->entry_.addr ? std::move(unit) : nullptr;
}

}  // namespace sonde::image
