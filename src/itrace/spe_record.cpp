#include "itrace/spe_record.h"

namespace sonde::itrace {
namespace {

constexpr uint64_t top_byte = uint64_t{0xff} << 56;

// The top byte holds the exception level or a tag. The bit below it tells the kernel's half from the user's.
uint64_t virtual_address(uint64_t payload) { return payload >> 55 & 1 ? payload | top_byte : payload & ~top_byte; }

void set_address(SpeRecord& record, unsigned index, uint64_t payload) {
  if (index == 0) record.ip = virtual_address(payload);
  if (index == 1) record.target = virtual_address(payload);
  if (index == 2) record.address = virtual_address(payload);
  if (index == 3) record.physical_address = payload & ~top_byte;
}

// False for a header that Arm's manual does not have.
bool apply_packet(SpeRecord& record, unsigned header, unsigned index, uint64_t payload) {
  using enum SpeRecord::Operation;
  if ((header & 0xf8) == 0xb0) {
    set_address(record, index, payload);
  } else if ((header & 0xf8) == 0x98) {
    if (index == 0) record.latency = payload;
  } else if ((header & 0xfc) == 0x64) {
    record.context = static_cast<int32_t>(payload);
  } else if ((header & 0xfc) == 0x48) {
    record.operation = header == 0x4a ? branch : header != 0x49 ? other : payload & 1 ? store : load;
    record.is_on_vectors = header != 0x4a && (payload & (header == 0x49 ? 0x0a : 0x89)) == 0x08;
  } else if ((header & 0xcf) == 0x42) {
    record.events = payload;
  } else if (header == 0x71) {
    record.ticks = payload;
  } else {
    return (header & 0xcf) == 0x43;  // The source of the data, in numbers that each CPU defines for itself.
  }
  return true;
}

}  // namespace

std::optional<SpeRecord> SpeRecord::take(ByteReader& packets, bool& is_damaged) {
  constexpr unsigned padding = 0, end = 1;
  SpeRecord record;
  is_damaged = false;
  while (packets.remaining() > 0) {
    unsigned header = packets.read<uint8_t>(), high_index = 0;
    if (header == end) return record;
    if ((header & 0xfc) == 0x20) {
      high_index = (header & 3) << 3;
      header = packets.read<uint8_t>();
    }
    if (header == padding) continue;
    ByteReader ahead = packets;
    uint64_t payload = 0;
    for (unsigned i = 0; i < 1U << (header >> 4 & 3); ++i) payload |= uint64_t{ahead.read<uint8_t>()} << 8 * i;
    is_damaged = !apply_packet(record, header, high_index | (header & 7), payload) || !ahead.ok();
    if (is_damaged) return std::nullopt;
    packets = ahead;
    if (record.ticks) return record;
  }
  return std::nullopt;
}

}  // namespace sonde::itrace
