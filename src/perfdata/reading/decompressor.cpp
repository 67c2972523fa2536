#include "perfdata/reading/decompressor.h"

#include <zstd.h>

#include "base/archives/bundle.h"

namespace sonde::perfdata {

Decompressor::Decompressor() : context_(ZSTD_createDCtx(), ZSTD_freeDCtx) {}

Result<bool> Decompressor::step(ByteSpan& packed) {
  if (!context_) return fail("cannot inflate it", "out of memory");
  std::memmove(buffer_.data(), buffer_.data() + taken_, filled_ - taken_);
  filled_ -= std::exchange(taken_, 0);

  ZSTD_inBuffer in{packed.data(), packed.size(), 0};
  ZSTD_outBuffer out{buffer_.data(), buffer_.size(), filled_};
  const size_t code = ZSTD_decompressStream(context_.get(), &out, &in);
  if (ZSTD_isError(code)) return fail("cannot inflate it", ZSTD_getErrorName(code));
  packed = packed.subspan(in.pos);
  total_in_ += in.pos;
  total_out_ += out.pos - filled_;
  return std::exchange(filled_, out.pos) != out.pos || (in.pos > 0 && !packed.empty());
}

bool Decompressor::has_expanded_too_far() const { return sonde::has_expanded_too_far(total_in_, total_out_); }

}  // namespace sonde::perfdata
