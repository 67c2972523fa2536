#include "base/archives/stream_decompressor.h"

#define ZLIB_CONST
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>

namespace sonde {
namespace {

using State = StreamDecompressor::State;

// zlib and liblzma name their streams' fields alike.
template <typename Stream, typename Run>
auto step_stream(Stream& stream, ByteSpan& input, std::span<std::byte>& room, Run run) {
  const size_t offered = std::min<size_t>(input.size(), UINT32_MAX);
  stream.next_in = reinterpret_cast<const uint8_t*>(input.data());
  stream.avail_in = offered;
  stream.next_out = reinterpret_cast<uint8_t*>(room.data());
  stream.avail_out = room.size();
  const auto status = run();
  input = input.subspan(offered - stream.avail_in);
  room = room.last(stream.avail_out);
  return status;
}

// Tapes and some archivers pad a finished stream with zeros.
bool skip_padding(ByteSpan& input) {
  while (!input.empty() && input.front() == std::byte{0}) input = input.subspan(1);
  return input.empty();
}

class GzipStream : public StreamDecompressor {
 public:
  GzipStream() { ::inflateInit2(&stream_, MAX_WBITS + 16); }  // 16 asks for gzip's header.
  ~GzipStream() override { ::inflateEnd(&stream_); }

  State step(ByteSpan& input, std::span<std::byte>& room) override {
    if (stream_.total_in == 0 && skip_padding(input)) return State::between_streams;
    const int status = step_stream(stream_, input, room, [this] { return ::inflate(&stream_, Z_NO_FLUSH); });
    if (status != Z_STREAM_END) return status == Z_OK || status == Z_BUF_ERROR ? State::inside_stream : State::damaged;
    ::inflateReset(&stream_);
    return State::between_streams;
  }

 private:
  z_stream stream_{};
};

class XzStream : public StreamDecompressor {
 public:
  ~XzStream() override { ::lzma_end(&stream_); }

  State step(ByteSpan& input, std::span<std::byte>& room) override {
    constexpr uint64_t max_memory = 256 << 20;  // xz -9 needs 65 MB.
    if (!is_inside_ && skip_padding(input)) return State::between_streams;
    if (!is_inside_ && ::lzma_stream_decoder(&stream_, max_memory, 0) != LZMA_OK) return State::damaged;
    const lzma_ret status = step_stream(stream_, input, room, [this] { return ::lzma_code(&stream_, LZMA_RUN); });
    is_inside_ = status != LZMA_STREAM_END;
    if (!is_inside_) return State::between_streams;
    return status == LZMA_OK || status == LZMA_BUF_ERROR ? State::inside_stream : State::damaged;
  }

 private:
  lzma_stream stream_{};
  bool is_inside_ = false;
};

class ZstdStream : public StreamDecompressor {
 public:
  ~ZstdStream() override { ::ZSTD_freeDStream(stream_); }

  State step(ByteSpan& input, std::span<std::byte>& room) override {
    if (!is_inside_ && skip_padding(input)) return State::between_streams;
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{room.data(), room.size(), 0};
    const size_t status = ::ZSTD_decompressStream(stream_, &to, &from);
    input = input.subspan(from.pos);
    room = room.subspan(to.pos);
    is_inside_ = status != 0;
    return ::ZSTD_isError(status) ? State::damaged : is_inside_ ? State::inside_stream : State::between_streams;
  }

 private:
  ZSTD_DStream* stream_ = ::ZSTD_createDStream();
  bool is_inside_ = false;
};

}  // namespace

std::unique_ptr<StreamDecompressor> StreamDecompressor::for_start(ByteSpan start) {
  const std::string_view text = as_text(start);
  if (text.starts_with("\x1f\x8b")) return std::make_unique<GzipStream>();
  if (text.starts_with("\3757zXZ")) return std::make_unique<XzStream>();
  // pzstd begins with a skippable frame.
  if (text.starts_with("\x28\xb5\x2f\xfd") || text.starts_with("\x50\x2a\x4d\x18"))
    return std::make_unique<ZstdStream>();
  return nullptr;
}

}  // namespace sonde
