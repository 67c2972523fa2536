#include "store/index_file.h"

#include <libdeflate.h>
#include <sys/uio.h>

#include "base/byte_reader.h"

namespace sonde::store {
namespace {

struct IndexEntryHeader {
  uint64_t number;
  uint32_t size;
  uint32_t checksum;
};

uint32_t checksum_of_entry(uint32_t seed, uint64_t number, ByteSpan table) {
  return libdeflate_crc32(libdeflate_crc32(seed, &number, sizeof number), table.data(), table.size());
}

}  // namespace

IndexFile::IndexFile(ByteSpan bytes, uint32_t seed) : seed_(seed) {
  while (bytes.size() >= sizeof(IndexEntryHeader)) {
    const auto header = load<IndexEntryHeader>(bytes.data());
    const size_t size = sizeof header + header.size;
    if (header.size == 0 || header.size % 8 != 0 || size > bytes.size()) break;
    entries_.emplace(header.number, bytes.first(size));
    bytes = bytes.subspan(size);
  }
  is_whole_ = bytes.empty();
}

ByteSpan IndexFile::find(uint64_t number) const {
  const auto entry = entries_.find(number);
  if (entry == entries_.end()) return {};
  const ByteSpan table = entry->second.subspan(sizeof(IndexEntryHeader));
  const bool is_sound =
      load<IndexEntryHeader>(entry->second.data()).checksum == checksum_of_entry(seed_, number, table);
  return is_sound ? table : ByteSpan();
}

bool IndexFile::append(int fd, uint32_t seed, uint64_t number, ByteSpan table) {
  IndexEntryHeader header{number, static_cast<uint32_t>(table.size()), checksum_of_entry(seed, number, table)};
  if (header.size != table.size()) return true;
  const iovec parts[] = {{&header, sizeof header}, {const_cast<std::byte*>(table.data()), table.size()}};
  return ::writev(fd, parts, 2) == static_cast<ssize_t>(sizeof header + table.size());
}

}  // namespace sonde::store
