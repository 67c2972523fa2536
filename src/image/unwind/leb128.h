// Numbers of variable length, seven bits to a byte.
#pragma once
#include "base/byte_reader.h"

namespace sonde::image {

inline uint64_t read_leb128(ByteReader& reader, bool is_signed) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64;) {
    const auto byte = reader.read<uint8_t>();
    value |= uint64_t{byte & 0x7fU} << shift;
    shift += 7;
    if (byte & 0x80) continue;
    if (is_signed && shift < 64 && (byte & 0x40)) value |= UINT64_MAX << shift;
    return value;
  }
  reader.fail();
  return 0;
}

inline uint64_t read_uleb128(ByteReader& reader) { return read_leb128(reader, false); }
// In two's complement, so that sums of hostile values wrap rather than overflow.
inline uint64_t read_sleb128(ByteReader& reader) { return read_leb128(reader, true); }

}  // namespace sonde::image
