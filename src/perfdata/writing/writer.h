// Writes a recording, to a file or a pipe. A file is valid at every moment: its header only ever counts records that
// are whole and written, and the feature bits are set last.
#pragma once
#include <optional>

#include "perfdata/features.h"
#include "perfdata/file_format.h"
#include "perfdata/writing/compressor.h"
#include "perfdata/writing/output_file.h"

namespace sonde::perfdata {

// Where a part of a hardware trace is from, as in its AUXTRACE record.
struct TracePiece {
  uint64_t position = 0;   // In all that its buffer ever held.
  uint64_t reference = 0;  // The CPU's counter, when it was copied.
  uint32_t index = 0;      // Of the buffer.
  int32_t tid = -1;
  int32_t cpu = -1;
  uint32_t reserved = 0;
};

// For one thread at a time. After an error the file holds what fitted, and nothing more may be written.
class Writer {
 public:
  // The file must outlive the writer. `features` are those known so far; the events' description is added to them.
  // A compression level of 0 is none.
  static Result<Writer> start(const OutputFile& file, std::span<const Event> events, Features features,
                              int compression_level = 0);

  // Whole records. They may stay in a buffer until the round ends.
  Result<> write(ByteSpan records);
  // The two parts are of a buffer that wraps around. A trace is never compressed.
  Result<> write_trace(const TracePiece& piece, ByteSpan first, ByteSpan second);
  // Writes FINISHED_ROUND unless the round was empty, and then flushes.
  Result<> end_round();
  Result<> flush();

  // Changes reach a file when it is finished. A pipe has sent its features already, and adds only the build ids.
  Features& features() { return features_; }
  Result<> finish();

  uint64_t bytes_written() const { return bytes_written_; }

 private:
  Writer(const OutputFile& file, Features features) : file_(&file), features_(std::move(features)) {}
  Result<> pack_buffer();
  Result<> send(ByteSpan bytes);
  Result<> send_records(ByteSpan records);
  Result<> write_header();
  void keep_whole_records(ByteSpan records);
  Failure cannot_write(int error) const;

  const OutputFile* file_;
  Features features_;
  FileHeader header_;
  std::optional<Compressor> compressor_;
  Bytes unpacked_;                     // Waiting for the compressor.
  Bytes buffer_;                       // Waiting for the file.
  std::vector<uint64_t> trace_index_;  // The offset and the size of each AUXTRACE record.
  bool round_is_empty_ = true;
  uint64_t bytes_written_ = 0;
};

}  // namespace sonde::perfdata
