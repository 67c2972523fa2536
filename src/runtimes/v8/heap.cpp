#include "runtimes/v8/heap.h"

#include "image/script/script_image.h"

namespace sonde::runtimes::v8 {
namespace {

void append_utf8(std::string& text, uint32_t point) {
  constexpr std::array<uint8_t, 4> leads = {0, 0xc0, 0xe0, 0xf0};
  int following = int{point >= 0x80} + int{point >= 0x800} + int{point >= 0x10000};
  text += static_cast<char>(leads[following] | point >> 6 * following);
  while (following-- > 0) text += static_cast<char>(0x80 | (point >> 6 * following & 0x3f));
}

std::string utf8_of(std::u16string_view units) {
  constexpr uint32_t first_half = 0xd800, second_half = 0xdc00, half_count = 0x400, replacement = 0xfffd;
  std::string text;
  for (size_t at = 0; at < units.size(); ++at) {
    const uint32_t high = units[at] - first_half, low = at + 1 < units.size() ? units[at + 1] - second_half : ~0U;
    const bool is_pair = high < half_count && low < half_count;
    append_utf8(text, is_pair ? 0x10000 + high * half_count + low : high < 2 * half_count ? replacement : units[at]);
    at += size_t{is_pair};
  }
  return text;
}

}  // namespace

// The maps of V8's inner objects never move. Those of the program's objects do, and have the higher types.
int32_t Heap::type_of_map(uint64_t map) {
  constexpr size_t max_maps = 4096;
  constexpr uint16_t first_program_type = 0x400;
  if (!is_pointer(map)) return Object::no_type;
  if (const auto known = types_.find(map); known != types_.end()) return known->second;
  const auto type = memory_.read<uint16_t>(map - 1 + layout_.type_in_map);
  if (!type) return Object::no_type;
  if (types_.size() == max_maps) types_.clear();
  if (*type < first_program_type) types_[map] = *type;
  return *type;
}

Object Heap::object(uint64_t pointer) {
  constexpr int max_moves = 2;
  Object found;
  for (int moves = 0; moves <= max_moves && is_pointer(pointer); ++moves) {
    found.pointer = pointer;
    found.size = memory_.read_some(pointer - 1, found.bytes);
    found.type = type_of_map(found.at(0));
    // Where an object has been moved from, its new address stands in place of the map.
    pointer = found.at(0) == 0 ? 0 : found.at(0) + 1;
  }
  return found;
}

std::optional<uint64_t> Heap::word(const Object& object, int64_t offset) const {
  return offset + word_size <= object.size ? object.at(offset) : memory_.read(object.pointer - 1 + offset);
}

std::optional<Bytes> Heap::bytes(const Object& object, int64_t offset, uint64_t size) const {
  constexpr uint64_t max_size = 8 << 20;
  if (offset < 0 || size > max_size) return std::nullopt;
  if (offset + size > object.size) return memory_.read_bytes(object.pointer - 1 + offset, size);
  return Bytes(object.bytes.begin() + offset, object.bytes.begin() + offset + size);
}

std::optional<Bytes> Heap::byte_array(uint64_t pointer) {
  const Object array = object(pointer);
  if (array.type != layout_.type.byte_array && array.type != layout_.type.trusted_byte_array) return std::nullopt;
  return bytes(array, layout_.array_items, array.integer_at(layout_.array_length));
}

Object Heap::literal(const Object& literals, int32_t index) {
  constexpr uint64_t weak_bit = 2;
  if (literals.type != layout_.type.literals || index < 0 || index >= literals.integer_at(layout_.array_length))
    return {};
  return object(word(literals, layout_.array_items + int64_t{index} * word_size).value_or(0) & ~weak_bit);
}

bool Heap::is_young(uint64_t pointer) const {
  constexpr uint64_t page_size = 256 << 10, semispace_flags = 0x18;
  return (memory_.read(pointer / page_size * page_size + layout_.page_flags).value_or(0) & semispace_flags) != 0;
}

std::optional<std::vector<Characters>> Heap::pieces_of(const Object& string) {
  constexpr int max_parts = 256;
  constexpr int32_t lacks_characters = 0x10;  // An external string that only its owner's code can read.
  const auto& at = layout_.string;
  std::vector<Characters> pieces;
  std::vector<uint64_t> later;
  Object part = string;
  for (int parts = 0; parts < max_parts && is_string(part); ++parts) {
    const auto count = part.at<uint32_t>(at.length);
    uint32_t skipped = 0;
    if ((part.type & at.shape_mask) == at.sliced) {
      skipped = part.integer_at(at.offset);
      part = object(part.at(at.parent));
    }
    if (is_string(part) && (part.type & at.shape_mask) == at.thin) part = object(part.at(at.actual));
    if (!is_string(part)) break;
    const int32_t shape = part.type & at.shape_mask;
    if (shape == at.cons && skipped == 0) {
      later.push_back(part.at(at.second));
      part = object(part.at(at.first));
      continue;
    }
    if (shape != at.sequential && (shape != at.external || (part.type & lacks_characters) != 0)) break;
    const bool is_wide = (part.type & at.one_byte) == 0;
    const uint64_t start = shape == at.external ? part.at(at.external_characters) : part.pointer - 1 + at.characters;
    pieces.push_back({start + (uint64_t{skipped} << is_wide), count, is_wide});
    if (later.empty()) return pieces;
    part = object(later.back());
    later.pop_back();
  }
  return std::nullopt;
}

std::optional<std::string> Heap::text(const Object& string) {
  const auto pieces = pieces_of(string);
  if (!pieces) return std::nullopt;
  std::u16string units;
  for (const Characters& piece : *pieces) {
    const size_t count = std::min<size_t>(piece.count, image::ScriptFunction::max_text - units.size());
    const uint64_t offset = piece.address - (string.pointer - 1), size = count << piece.is_wide;
    const auto read = offset < string.size ? bytes(string, offset, size) : memory_.read_bytes(piece.address, size);
    if (!read) return std::nullopt;
    for (size_t at = 0; at < count; ++at)
      units += piece.is_wide ? load<char16_t>(&(*read)[2 * at]) : static_cast<char16_t>((*read)[at]);
  }
  return utf8_of(units);
}

}  // namespace sonde::runtimes::v8
