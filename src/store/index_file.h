// An index as it is stored: tables, each after a header with its checksum. They are only ever appended, each with one
// write, so any number of processes can add to a file while others have it mapped.
#pragma once
#include <absl/container/flat_hash_map.h>

#include "base/bytes.h"

namespace sonde::store {

class IndexFile {
 public:
  // A table is found only under the seed that it was appended with. `bytes` are aligned to 8, and must last.
  IndexFile(ByteSpan bytes, uint32_t seed);

  bool is_whole() const { return is_whole_; }  // If not, what is appended cannot be found.
  bool lists(uint64_t number) const { return entries_.contains(number); }
  ByteSpan find(uint64_t number) const;  // Empty if it is absent or damaged.

  // `fd` is open for appending, and the table's size is a multiple of 8.
  static bool append(int fd, uint32_t seed, uint64_t number, ByteSpan table);

 private:
  absl::flat_hash_map<uint64_t, ByteSpan> entries_;  // With their headers.
  uint32_t seed_;
  bool is_whole_;
};

}  // namespace sonde::store
