#include "image/unwind/frame_section.h"

#include <dwarf.h>

#include "image/unwind/leb128.h"

namespace sonde::image {
namespace {

constexpr size_t header_row_size = 8;  // A function's start and its entry, each as an offset from the header.

// Gives a plain address the size that it has in this file.
uint8_t sized_encoding(uint8_t encoding, unsigned word_size) {
  return (encoding & 0x0f) == DW_EH_PE_absptr && word_size == 4 ? encoding | DW_EH_PE_udata4 : encoding;
}

uint64_t read_encoded_number(ByteReader& reader, uint8_t encoding) {
  switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
      return reader.read<uint64_t>();
    case DW_EH_PE_uleb128:
      return read_uleb128(reader);
    case DW_EH_PE_udata2:
      return reader.read<uint16_t>();
    case DW_EH_PE_udata4:
      return reader.read<uint32_t>();
    case DW_EH_PE_sleb128:
      return read_sleb128(reader);
    case DW_EH_PE_sdata2:
      return reader.read<int16_t>();
    case DW_EH_PE_sdata4:
      return reader.read<int32_t>();
    default:
      reader.fail();
      return 0;
  }
}

// The reader's bytes are part of `section`.
LinkAddress read_encoded_address(ByteReader& reader, uint8_t encoding, LinkedBytes section) {
  if (reader.remaining() == 0) {
    reader.fail();
    return {};
  }
  const LinkAddress here = section.start + (reader.rest().data() - section.bytes.data());
  const uint64_t number = read_encoded_number(reader, encoding);
  switch (encoding & 0xf0) {
    case DW_EH_PE_absptr:
      return LinkAddress{number};
    case DW_EH_PE_pcrel:
      return here + number;
    case DW_EH_PE_datarel:
      return section.start + number;
    default:
      reader.fail();
      return {};
  }
}

struct FrameHeader {
  LinkAddress section{};
  ByteSpan table;
};

std::optional<FrameHeader> parse_frame_header(LinkedBytes bytes) {
  ByteReader reader(bytes.bytes);
  const auto version = reader.read<uint8_t>();
  const auto section_encoding = reader.read<uint8_t>();
  const auto count_encoding = reader.read<uint8_t>();
  const auto table_encoding = reader.read<uint8_t>();
  FrameHeader header{.section = read_encoded_address(reader, section_encoding, bytes)};
  if (!reader.ok() || version != 1) return std::nullopt;
  if (table_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4)) {
    header.table = reader.take_array(read_encoded_number(reader, count_encoding), header_row_size);
  }
  return header;
}

// Each letter after the "z" announces one field of `data`.
bool read_augmentation(std::string_view letters, ByteReader data, unsigned word_size, CommonFrameEntry& common) {
  for (const char letter : letters) {
    switch (letter) {
      case 'R':
        common.address_encoding = data.read<uint8_t>();
        break;
      case 'S':
        common.is_signal_frame = true;
        break;
      case 'L':
        data.take(1);
        break;
      case 'P':
        read_encoded_number(data, sized_encoding(data.read<uint8_t>(), word_size));
        break;
      case 'B':  // arm64's second signing key, and its tagged stacks.
      case 'G':
        break;
      default:
        return false;
    }
  }
  common.address_encoding = sized_encoding(common.address_encoding, word_size);
  return data.ok();
}

}  // namespace

FrameSection::FrameSection(Format format, unsigned word_size, LinkedBytes section, LinkedBytes header)
    : format_(format), word_size_(word_size), section_(section), header_(header) {
  if (const auto parsed = parse_frame_header(header)) header_table_ = parsed->table;
}

std::optional<LinkAddress> FrameSection::section_named_by(LinkedBytes header) {
  const auto parsed = parse_frame_header(header);
  return parsed ? std::optional(parsed->section) : std::nullopt;
}

LinkAddress FrameSection::read_address(ByteReader& reader, const CommonFrameEntry& common) const {
  return read_encoded_address(reader, common.address_encoding, section_);
}

std::optional<FrameSection::RawEntry> FrameSection::raw_entry_at(uint64_t offset) const {
  ByteReader reader(section_.bytes);
  reader.take(offset);
  uint64_t length = reader.read<uint32_t>();
  const bool is_long = length == UINT32_MAX;
  if (is_long) length = reader.read<uint64_t>();
  const uint64_t id_offset = section_.bytes.size() - reader.remaining();
  ByteReader body(reader.take(length));
  const bool has_long_id = is_long && format_ == Format::debug_frame;
  const uint64_t id = has_long_id ? body.read<uint64_t>() : body.read<uint32_t>();
  if (!reader.ok()) return std::nullopt;

  RawEntry entry{.body = body.rest(), .end = id_offset + length};
  if (!body.ok()) return entry;  // A terminator. Linkers can leave one in the middle.
  if (format_ == Format::eh_frame) {
    if (id != 0) entry.common_offset = id_offset - id;
  } else if (id != (has_long_id ? UINT64_MAX : UINT32_MAX)) {
    entry.common_offset = id;
  }
  return entry;
}

std::optional<CommonFrameEntry> FrameSection::common_entry_at(uint64_t offset) const {
  constexpr size_t longest_augmentation = 16;
  const auto raw_entry = raw_entry_at(offset);
  if (!raw_entry || raw_entry->common_offset) return std::nullopt;
  ByteReader reader(raw_entry->body);
  const auto version = reader.read<uint8_t>();
  const std::string_view augmentation =
      text_until_nul(reader.rest().first(std::min(reader.remaining(), longest_augmentation)));
  reader.take(augmentation.size());
  if (reader.read<uint8_t>() != 0 || (version != 1 && version != 3 && version != 4)) return std::nullopt;
  // Version 4 gives the sizes of an address and of a segment selector.
  if (version == 4 && (reader.read<uint8_t>() != word_size_ || reader.read<uint8_t>() != 0)) return std::nullopt;

  CommonFrameEntry common;
  common.code_alignment = read_uleb128(reader);
  common.data_alignment = read_sleb128(reader);
  common.return_register = version == 1 ? reader.read<uint8_t>() : read_uleb128(reader);
  common.has_augmentation_data = augmentation.starts_with('z');
  const ByteReader data(common.has_augmentation_data ? reader.take(read_uleb128(reader)) : ByteSpan());
  if (!read_augmentation(augmentation.substr(common.has_augmentation_data), data, word_size_, common))
    return std::nullopt;
  common.instructions = reader.rest();
  return reader.ok() ? std::optional(common) : std::nullopt;
}

std::optional<FrameEntry> FrameSection::entry_at(uint64_t offset) const {
  const auto raw_entry = raw_entry_at(offset);
  if (!raw_entry || !raw_entry->common_offset) return std::nullopt;
  const auto common = common_entry_at(*raw_entry->common_offset);
  if (!common) return std::nullopt;
  ByteReader reader(raw_entry->body);
  FrameEntry entry{.common = *common};
  entry.start = read_address(reader, *common);
  entry.size = read_encoded_number(reader, common->address_encoding);
  if (common->has_augmentation_data) reader.take(read_uleb128(reader));
  entry.instructions = reader.rest();
  return reader.ok() ? std::optional(entry) : std::nullopt;
}

std::vector<FrameSection::Indexed> FrameSection::make_index() const {
  std::vector<Indexed> index;
  uint64_t offset = 0;
  while (const auto raw_entry = raw_entry_at(offset)) {
    // The entry of a function that the linker dropped stays behind, at address 0.
    const auto entry = entry_at(offset);
    if (entry && entry->size != 0 && raw(entry->start) != 0) index.push_back({entry->start, offset});
    offset = raw_entry->end;
  }
  std::ranges::stable_sort(index, {}, &Indexed::start);
  return index;
}

std::optional<uint64_t> FrameSection::search_index(LinkAddress address) const {
  const auto& index = index_.get([&] { return make_index(); });
  const auto after = std::ranges::upper_bound(index, address, {}, &Indexed::start);
  return after == index.begin() ? std::nullopt : std::optional(std::prev(after)->offset);
}

std::optional<uint64_t> FrameSection::search_header(LinkAddress address) const {
  const auto field = [&](size_t row, size_t column) {
    return header_.start + load<int32_t>(header_table_.data() + row * header_row_size + column * sizeof(int32_t));
  };
  size_t low = 0;
  for (size_t high = header_table_.size() / header_row_size; low < high;) {
    const size_t middle = low + (high - low) / 2;
    if (field(middle, 0) <= address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low == 0 ? std::nullopt : std::optional(field(low - 1, 1) - section_.start);
}

std::optional<FrameEntry> FrameSection::entry_near(LinkAddress address) const {
  const auto offset = header_table_.empty() ? search_index(address) : search_header(address);
  auto entry = offset ? entry_at(*offset) : std::nullopt;
  if (entry && entry->size == 0) {  // In a linker's table, an empty function can hide one with the same start.
    const auto indexed = search_index(address);
    entry = indexed ? entry_at(*indexed) : std::nullopt;
  }
  return entry && entry->start <= address ? entry : std::nullopt;
}

}  // namespace sonde::image
