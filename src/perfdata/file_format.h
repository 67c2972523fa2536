// The outer layout of perf.data.
//
//   file:  FileHeader | ids | attrs | preamble | records | feature table | feature sections
//   pipe:  magic, size | records, among them ATTR, FEATURE and TRACING_DATA
//
// The preamble is ours. It holds the features that are known when recording starts, so that a file whose recorder was
// killed still has its event names. It fills the gap between the attrs and the records, which perf steps over:
//
//   magic (8) | version (4) | count (4) | count * { feature (4) | 0 (4) | size (8) | bytes, padded to 8 }
#pragma once
#include <array>
#include <cstdint>

namespace sonde::perfdata {

constexpr uint64_t file_magic = 0x32454c4946524550;  // "PERFILE2"
constexpr uint64_t pipe_header_size = 16;

constexpr uint64_t preamble_magic = 0x45525045444e4f53;  // "SONDEPRE"
constexpr uint32_t preamble_version = 1;

struct FileSection {
  uint64_t offset = 0;
  uint64_t size = 0;
};

struct FileHeader {
  uint64_t magic = file_magic;
  uint64_t size = sizeof(FileHeader);
  uint64_t attr_entry_size = 0;  // An attr, and then the FileSection of its ids.
  FileSection attrs;
  FileSection data;
  FileSection event_types;  // No longer written.
  std::array<uint64_t, 4> feature_bits{};
};
static_assert(sizeof(FileHeader) == 104);

}  // namespace sonde::perfdata
