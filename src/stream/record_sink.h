// The stream between the ring buffers and whatever uses their records. A stage is a sink that feeds another sink.
#pragma once
#include <memory>

#include "base/bytes.h"
#include "base/result.h"
#include "perfdata/sample.h"

namespace sonde::stream {

// Whole records. A sink may keep a chunk for as long as it needs to.
using Chunk = std::shared_ptr<const Bytes>;

// For the trailer of a record that we make up and that belongs to no moment.
constexpr perfdata::Origin timeless_origin{.pid = 0, .tid = 0, .cpu = 0};

// Called by one thread at a time. The first error ends the stream.
class RecordSink {
 public:
  virtual ~RecordSink() = default;

  // Only records of the kernel's types, and our extension records. Those that describe what already ran come first, and
  // have the time 0.
  virtual Result<> write(const Chunk& chunk) = 0;

  // Every ring has been drained once more, which is what FINISHED_ROUND means. Rounds end at least every 50 ms, also
  // when they are empty. `backlog` is the share of the pool that waits behind this call: at 1, samples are being lost.
  // A stage passes this on last, as the end of the stream may call back into it.
  virtual Result<> end_round(double backlog) = 0;

  // Nothing more will come: pass on what was held back, then finish the next sink.
  virtual Result<> finish() = 0;

  // As write, for records that the caller has made. There may be none.
  Result<> send(Bytes records) {
    return records.empty() ? Result<>() : write(std::make_shared<const Bytes>(std::move(records)));
  }
};

}  // namespace sonde::stream
