// Undoes gzip, xz or zstd on a stream. libarchive can too, but it drops its last buffer when the input is cut short,
// which is where a crashed machine's recording is of most interest.
#pragma once
#include <memory>

#include "base/bytes.h"

namespace sonde {

class StreamDecompressor {
 public:
  enum class State { between_streams, inside_stream, damaged };

  // Null unless `start` is that of such a stream.
  static std::unique_ptr<StreamDecompressor> for_start(ByteSpan start);
  virtual ~StreamDecompressor() = default;

  // Takes from the front of `input` and fills the front of `room`, and shortens both. Streams may follow each other.
  virtual State step(ByteSpan& input, std::span<std::byte>& room) = 0;
};

}  // namespace sonde
