#include "runtimes/cpython/line_table.h"

#include "base/byte_reader.h"

namespace sonde::runtimes::cpython {
namespace {

// Six bits to a byte, the lowest first. The lowest bit of all is the sign.
int32_t read_line_change(ByteReader& reader) {
  uint32_t bits = 0;
  for (unsigned shift = 0; shift < 32; shift += 6) {
    const auto piece = reader.read<uint8_t>();
    bits |= (piece & 63U) << shift;
    if ((piece & 64) == 0) break;
  }
  const auto size = static_cast<int32_t>(bits >> 1);
  return (bits & 1) != 0 ? -size : size;
}

}  // namespace

LineTable::LineTable(int minor_version, uint32_t first_line, ByteSpan encoded) : last_line_(first_line) {
  if (minor_version == 9) decode_steps(first_line, encoded);
  if (minor_version == 10) decode_ranges(first_line, encoded);
  if (minor_version > 10) decode_locations(first_line, encoded);
  rows_.shrink_to_fit();
}

void LineTable::add(uint64_t size, uint32_t line) {
  if (size == 0) return;
  const uint64_t end = size + (rows_.empty() ? 0 : rows_.back().end);
  if (rows_.empty() || rows_.back().line != line) rows_.emplace_back();
  rows_.back() = {end, line};
  last_line_ = std::max(last_line_, line);
}

// Pairs: so many bytes further on, the line changes by so much.
void LineTable::decode_steps(uint32_t line, ByteSpan encoded) {
  for (ByteReader reader(encoded); reader.remaining() >= 2; line += reader.read<int8_t>())
    add(reader.read<uint8_t>(), line);
  add(UINT32_MAX, line);
}

// Pairs: so many bytes have a line that differs by so much.
void LineTable::decode_ranges(uint32_t line, ByteSpan encoded) {
  constexpr int8_t no_line = -128;
  for (ByteReader reader(encoded); reader.remaining() >= 2;) {
    const auto size = reader.read<uint8_t>();
    const auto change = reader.read<int8_t>();
    if (change != no_line) line += change;
    add(size, change == no_line ? 0 : line);
  }
}

// Only the first byte of an entry has the highest bit. It holds the entry's form, and how many instructions it covers.
void LineTable::decode_locations(uint32_t line, ByteSpan encoded) {
  constexpr unsigned same_line = 10, with_number = 13, no_line = 15;
  for (ByteReader reader(encoded); reader.remaining() > 0;) {
    const auto first = reader.read<uint8_t>();
    if (first < 0x80) continue;
    const unsigned form = first >> 3 & 15U;
    if (form >= with_number && form != no_line) line += read_line_change(reader);
    if (form > same_line && form < with_number) line += form - same_line;
    add(((first & 7U) + 1) * sizeof(uint16_t), form == no_line ? 0 : line);
  }
}

uint32_t LineTable::line_at(uint64_t byte_offset) const {
  const auto row = std::ranges::upper_bound(rows_, byte_offset, {}, &Row::end);
  return row == rows_.end() ? 0 : row->line;
}

}  // namespace sonde::runtimes::cpython
