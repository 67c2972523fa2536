#include "image/elf/fingerprint.h"

#include <libdeflate.h>

#include "base/byte_reader.h"
#include "base/byte_writer.h"

namespace sonde::image {
namespace {

constexpr size_t fingerprint_end_bytes = 64 << 10;
constexpr size_t fingerprint_section_bytes = 16 << 10;
constexpr size_t fingerprint_content_size = 16;

uint32_t add_to_checksum(uint32_t sum, ByteSpan bytes) {
  return bytes.empty() ? sum : libdeflate_crc32(sum, bytes.data(), bytes.size());
}

// The unwind table ends with distances that a change anywhere in the code moves. 0 without section headers.
uint32_t checksum_of_code(const ElfFile& file) {
  if (!file.has_section_headers()) return 0;
  uint32_t sum = 0;
  for (const std::string_view name : {".text", ".rodata", ".eh_frame"}) {
    const ByteSpan bytes = file.contents(name);
    sum = add_to_checksum(sum, bytes.last(std::min(bytes.size(), fingerprint_section_bytes)));
  }
  return sum;
}

}  // namespace

// A file starts with its program headers and dynamic symbols, and ends with the other names and each section's size.
BuildId fingerprint_of(const ElfFile& file) {
  const ByteSpan bytes = file.bytes();
  const ByteSpan head = bytes.first(std::min(bytes.size(), fingerprint_end_bytes));
  const ByteSpan tail = bytes.last(std::min(bytes.size() - head.size(), fingerprint_end_bytes));
  const bool needs_time = file.build_id().empty() && head.size() + tail.size() < bytes.size();
  Bytes print;
  ByteWriter writer(print);
  writer.write<uint32_t>(checksum_of_code(file));
  writer.write<uint64_t>(bytes.size());
  writer.write<uint32_t>(add_to_checksum(add_to_checksum(0, head), tail));
  writer.write<uint32_t>(needs_time ? file.modified() ^ file.modified() >> 32 : 0);
  file.release_pages();
  return BuildId(print);
}

bool is_same_content(const BuildId& one, const BuildId& other) {
  return std::ranges::equal(ByteReader(one.bytes()).take(fingerprint_content_size),
                            ByteReader(other.bytes()).take(fingerprint_content_size));
}

bool is_same_code(const BuildId& one, const BuildId& other) {
  const auto first = ByteReader(one.bytes()).read<uint32_t>(), second = ByteReader(other.bytes()).read<uint32_t>();
  return first == 0 || second == 0 || first == second;
}

}  // namespace sonde::image
