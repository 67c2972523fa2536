// The records inside COMPRESSED records. These hold one zstd stream between them, cut without regard to what it holds.
#pragma once
#include <memory>

#include "base/bytes.h"
#include "base/result.h"

struct ZSTD_DCtx_s;

namespace sonde::perfdata {

class Decompressor {
 public:
  Decompressor();

  // Inflates some more of `packed` and moves past it. False when it has given all that it can.
  // A step is bounded, so a small record that inflates hugely takes no more memory than any other.
  Result<bool> step(ByteSpan& packed);

  ByteSpan inflated() const { return ByteSpan(buffer_).subspan(taken_, filled_ - taken_); }
  void advance(size_t size) { taken_ += size; }
  bool has_expanded_too_far() const;

 private:
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> context_;
  Bytes buffer_ = Bytes(256 << 10);
  size_t taken_ = 0;
  size_t filled_ = 0;
  uint64_t total_in_ = 0;
  uint64_t total_out_ = 0;
};

}  // namespace sonde::perfdata
