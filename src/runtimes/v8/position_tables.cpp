#include "runtimes/v8/position_tables.h"

#include "base/byte_reader.h"
#include "image/unwind/leb128.h"

namespace sonde::runtimes::v8 {
namespace {

// The lowest bit is the sign.
int64_t read_zigzag(ByteReader& reader) {
  const uint64_t bits = image::read_uleb128(reader);
  return static_cast<int64_t>(bits >> 1 ^ -(bits & 1));
}

}  // namespace

// A flag for code that has no script, and then both fields, each plus one.
SourcePosition SourcePosition::unpack(uint64_t bits) {
  const auto field = [bits](int first, int count) {
    return static_cast<int32_t>(bits >> first & ((1U << count) - 1)) - 1;
  };
  return {(bits & 1) != 0 ? -1 : field(1, 30), field(31, 16)};
}

// Both parts of an entry are differences. That of the offset is complemented unless a statement starts there.
PositionTable::PositionTable(ByteSpan encoded) {
  int64_t offset = -1;
  uint64_t position = 0;
  for (ByteReader reader(encoded); reader.remaining() > 0;) {
    const int64_t step = read_zigzag(reader), distance = step < 0 ? ~step : step;
    position += static_cast<uint64_t>(read_zigzag(reader));
    if (!reader.ok() || distance > INT32_MAX - offset) break;
    offset += distance;
    entries_.push_back({static_cast<int32_t>(offset), SourcePosition::unpack(position)});
  }
}

SourcePosition PositionTable::at(int64_t offset) const {
  const auto next = std::ranges::upper_bound(entries_, offset, {}, &Entry::offset);
  return next == entries_.begin() ? SourcePosition() : next[-1].position;
}

std::optional<int32_t> bytecode_offset_in_baseline(ByteSpan table, ByteSpan bytecode, ByteSpan sizes, uint64_t offset) {
  constexpr uint8_t prefix_count = 4;  // For two and four bytes an operand, in turn.
  const size_t kinds = sizes.size() / 3;
  ByteReader lengths(table), instructions(bytecode);
  uint64_t end = image::read_uleb128(lengths);
  int32_t current = -1;
  while (end <= offset && lengths.ok()) {
    current = static_cast<int32_t>(bytecode.size() - instructions.remaining());
    end += image::read_uleb128(lengths);
    const auto first = instructions.read<uint8_t>();
    const size_t scale = first < prefix_count ? 1 + first % 2 : 0;
    const size_t opcode = scale != 0 ? instructions.read<uint8_t>() : first;
    if (opcode >= kinds) return std::nullopt;
    instructions.take(static_cast<uint64_t>(sizes[scale * kinds + opcode]) - 1);
  }
  return lengths.ok() && instructions.ok() ? std::optional(current) : std::nullopt;
}

}  // namespace sonde::runtimes::v8
