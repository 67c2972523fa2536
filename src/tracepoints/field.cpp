#include "tracepoints/field.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/byte_reader.h"
#include "base/text.h"

namespace sonde::tracepoints {

std::optional<uint64_t> Field::number(ByteSpan raw) const {
  ByteReader reader(raw, order);
  reader.take(offset);
  if (reader.remaining() < size) return std::nullopt;
  switch (size) {
    case 1:
      return reader.read<uint8_t>();
    case 2:
      return reader.read<uint16_t>();
    case 4:
      return reader.read<uint32_t>();
    case 8:
      return reader.read<uint64_t>();
    default:
      return std::nullopt;
  }
}

int64_t Field::with_sign(uint64_t number) const {
  const unsigned unused_bits = 64 - 8 * size;
  return static_cast<int64_t>(number << unused_bits) >> unused_bits;
}

std::optional<ByteSpan> Field::bytes(ByteSpan raw) const {
  uint64_t start = offset;
  uint64_t length = size;
  if (place != Storage::fixed) {
    const auto location = number(raw);
    if (!location) return std::nullopt;
    start = (*location & 0xffff) + (place == Storage::relative ? offset + size : 0);
    length = *location >> 16;
  }
  if (start + length > raw.size()) return std::nullopt;
  return raw.subspan(start, length == 0 && place == Storage::fixed ? std::dynamic_extent : length);
}

std::string Field::plain_text(ByteSpan raw) const {
  const auto content = bytes(raw);
  if (!content) return "?";
  if (is_text) return printable(text_until_nul(*content));
  const auto value = number(raw);
  const std::span octets(reinterpret_cast<const uint8_t*>(content->data()), content->size());
  if (is_array || !value) return fmt::format("ARRAY[{:02x}]", fmt::join(octets, ", "));
  if (is_hex) return fmt::format("{:#x}", *value);
  return is_signed ? fmt::to_string(with_sign(*value)) : fmt::to_string(*value);
}

}  // namespace sonde::tracepoints
