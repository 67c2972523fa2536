// Keeps the records that cannot be read again from the recording: those of a pipe, and those that were inflated or
// rewritten. They stay in memory up to a limit, and go to temporary files past it. Either is freed with its last block.
#pragma once
#include <list>

#include "perfdata/reading/storage.h"
#include "perfdata/record.h"

namespace sonde::perfdata {

class Spool {
 public:
  struct Position {
    const std::shared_ptr<const Storage>& storage;  // Valid until the next call.
    uint64_t offset;
  };

  explicit Spool(uint64_t memory_bytes) : memory_bytes_(memory_bytes) {}

  Result<Position> keep(Record record);
  // Makes all that was kept readable.
  Result<> flush();

 private:
  static constexpr size_t piece_size = 1 << 20;

  Result<> start_piece();

  uint64_t memory_bytes_;
  std::shared_ptr<const Storage> current_;
  std::shared_ptr<MemoryStorage> piece_;  // Null while records go to the file.
  std::list<std::weak_ptr<const Storage>> pieces_;
  std::shared_ptr<const Storage> file_;
  int file_fd_ = -1;  // Owned by file_.
  uint64_t file_size_ = 0;
  Bytes unwritten_;
};

}  // namespace sonde::perfdata
