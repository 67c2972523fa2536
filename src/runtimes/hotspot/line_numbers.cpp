#include "runtimes/hotspot/line_numbers.h"

#include <algorithm>

#include "runtimes/hotspot/packed_numbers.h"

namespace sonde::runtimes::hotspot {

// An entry is a step in both numbers, which mostly fits one byte.
std::vector<LineNumber> parse_line_numbers(ByteSpan table, int version, uint32_t bytecode_size) {
  constexpr uint8_t long_step = 0xff;
  ByteReader reader(table);
  std::vector<LineNumber> lines;
  LineNumber line;
  while (const auto step = reader.read<uint8_t>()) {
    line.first_bytecode += step == long_step ? read_packed_difference(reader, version) : step >> 3;
    line.number += step == long_step ? read_packed_difference(reader, version) : step & 7;
    if (line.first_bytecode >= bytecode_size || line.number > UINT16_MAX || lines.size() == UINT16_MAX) return {};
    lines.push_back(line);
  }
  if (!reader.ok()) return {};
  std::ranges::stable_sort(lines, {}, &LineNumber::first_bytecode);
  return lines;
}

}  // namespace sonde::runtimes::hotspot
