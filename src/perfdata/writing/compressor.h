// Packs records into COMPRESSED records. All of a recording's form one zstd stream.
#pragma once
#include <memory>

#include "base/bytes.h"
#include "base/result.h"

struct ZSTD_CCtx_s;

namespace sonde::perfdata {

class Compressor {
 public:
  static constexpr int highest_level = 22;

  explicit Compressor(int level);

  // Afterwards, all that was given so far can be read back from what was appended.
  Result<> compress(ByteSpan records, Bytes& out);

  // The bytes of Feature::compressed.
  Bytes describe() const;

 private:
  Result<> compress_slice(ByteSpan slice, Bytes& out);

  std::shared_ptr<ZSTD_CCtx_s> context_;
  int level_;
  uint64_t bytes_in_ = 0;
  uint64_t bytes_out_ = 0;
};

}  // namespace sonde::perfdata
