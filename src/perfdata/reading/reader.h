// Reads a recording, from a file, a pipe or a --threads directory, as a series of batches.
#pragma once
#include <sys/stat.h>

#include <functional>
#include <memory>

#include "base/notes.h"
#include "base/result.h"
#include "base/tables/index.h"
#include "perfdata/extension_record.h"
#include "perfdata/metadata.h"
#include "perfdata/reading/batch.h"

namespace sonde::perfdata {

// What has been met so far.
struct RecordCounts {
  std::map<RecordType, uint64_t> by_type;
  std::vector<uint64_t> samples_by_event;
  std::vector<uint64_t> lost_samples_by_event;
  uint64_t lost_records = 0;  // Dropped by the kernel while a ring was full.
  uint64_t lost_chunks = 0;
  uint64_t unknown_id = 0;  // Samples of no described event.
  TimeSpan sample_time;
  Unsampled unsampled;
  bool has_command_lines = false;
};

struct ReadOptions {
  bool force = false;  // Reads a file even though it belongs to another user.
  // Sees every record in file order, in this machine's byte order, with the offset where it or its compressed
  // record is stored.
  std::function<void(Record, uint64_t offset, const Metadata&)> observer;
  bool samples_as_stored = false;    // For a copy: no deferred chain is joined on, and counters keep their totals.
  uint64_t batch_bytes = 16 << 20;   // A batch ends with the first round that takes it past this.
  uint64_t memory_bytes = 48 << 20;  // Records that cannot be read again from the file go to disk beyond this.
  // If set, gives the index of one of its files, or null. See sample_runs.h.
  std::function<std::unique_ptr<const Index>(const struct stat&)> open_index;
};

class Reader {
 public:
  // "-" is standard input. Damage that costs only a part of the recording becomes a warning.
  static Result<Reader> open(const std::string& path, Notes& notes, ReadOptions options = {});
  Reader(Reader&&) noexcept;
  ~Reader();

  // In batches, a sample has its deferred call chain joined on, and its counters hold their growth since the last one.

  // The events are fixed once the recording is open. A pipe may add build ids as it is read.
  const Metadata& metadata() const;
  const RecordCounts& counts() const;

  // From now on, samples may come without their copy of the stack. They then need not be read from the file again.
  void leave_out_stack_copies();

  // Nothing after the last one. Earlier batches stay usable, from any thread, while this runs.
  Result<std::optional<Batch>> next_batch();
  // For when only the counts, the observer or the last of the metadata matter.
  Result<> skip_to_end();

  uint64_t bytes_read() const;
  uint64_t total_bytes() const;  // 0 for a pipe.

 private:
  class State;
  explicit Reader(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace sonde::perfdata
