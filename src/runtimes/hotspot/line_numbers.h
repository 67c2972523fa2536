// A method's table from bytecodes to lines, in the form that HotSpot packs it into.
#pragma once
#include <vector>

#include "base/bytes.h"

namespace sonde::runtimes::hotspot {

struct LineNumber {
  uint32_t first_bytecode = 0;
  uint32_t number = 0;
};

// By bytecode. Empty if the table does not end, or does not fit a method of that size.
std::vector<LineNumber> parse_line_numbers(ByteSpan table, int version, uint32_t bytecode_size);

}  // namespace sonde::runtimes::hotspot
