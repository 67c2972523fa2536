// HotSpot's encoding of numbers in its tables of scopes and lines.
#pragma once
#include "base/byte_reader.h"

namespace sonde::runtimes::hotspot {

// A number has up to five bytes, each weighing 64 times the one before. The last is the first that is below 192.
inline uint32_t read_packed(ByteReader& reader, int version) {
  const uint32_t bias = version >= 20 ? 1 : 0;  // Later versions avoid the byte 0.
  uint32_t sum = 0;
  for (unsigned shift = 0; shift <= 24; shift += 6) {
    const uint32_t byte = reader.read<uint8_t>();
    sum += (byte - bias) << shift;
    if (byte < 192) break;
  }
  return sum;
}

// The lowest bit is the sign. The result is for adding with wrap-around.
inline uint32_t read_packed_difference(ByteReader& reader, int version) {
  const uint32_t packed = read_packed(reader, version);
  return packed % 2 == 0 ? packed / 2 : ~(packed / 2);
}

}  // namespace sonde::runtimes::hotspot
