#include "image/elf/decompress.h"

#include <libdeflate.h>
#include <lzma.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <memory>

namespace sonde::image {
namespace {

enum class Unpacked { whole, needs_room, damaged };

// Each of these cuts `out` to what it filled.
Unpacked unpack_deflate(Compression method, ByteSpan packed, Bytes& out) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> state(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  const auto run = method == Compression::gzip ? libdeflate_gzip_decompress : libdeflate_zlib_decompress;
  size_t filled = 0;
  const auto result = run(state.get(), packed.data(), packed.size(), out.data(), out.size(), &filled);
  if (result == LIBDEFLATE_INSUFFICIENT_SPACE) return Unpacked::needs_room;
  out.resize(filled);
  return result == LIBDEFLATE_SUCCESS ? Unpacked::whole : Unpacked::damaged;
}

Unpacked unpack_xz(ByteSpan packed, Bytes& out) {
  uint64_t memory_limit = uint64_t{256} << 20;
  size_t consumed = 0;
  size_t filled = 0;
  const lzma_ret result =
      lzma_stream_buffer_decode(&memory_limit, 0, nullptr, reinterpret_cast<const uint8_t*>(packed.data()), &consumed,
                                packed.size(), reinterpret_cast<uint8_t*>(out.data()), &filled, out.size());
  if (result == LZMA_BUF_ERROR) return Unpacked::needs_room;
  out.resize(filled);
  return result == LZMA_OK ? Unpacked::whole : Unpacked::damaged;
}

Unpacked unpack_zstd(ByteSpan packed, Bytes& out) {
  const size_t filled = ZSTD_decompress(out.data(), out.size(), packed.data(), packed.size());
  if (ZSTD_getErrorCode(filled) == ZSTD_error_dstSize_tooSmall) return Unpacked::needs_room;
  if (ZSTD_isError(filled)) return Unpacked::damaged;
  out.resize(filled);
  return Unpacked::whole;
}

Unpacked unpack(Compression method, ByteSpan packed, Bytes& out) {
  if (method == Compression::xz) return unpack_xz(packed, out);
  if (method == Compression::zstd) return unpack_zstd(packed, out);
  return unpack_deflate(method, packed, out);
}

}  // namespace

std::optional<Compression> compression_of_file(ByteSpan file) {
  const std::string_view start = as_text(file);
  if (start.starts_with("\x1f\x8b")) return Compression::gzip;
  if (start.starts_with("\3757zXZ")) return Compression::xz;
  if (start.starts_with("\x28\xb5\x2f\xfd")) return Compression::zstd;
  return std::nullopt;
}

std::optional<Bytes> decompress(Compression method, ByteSpan packed, std::optional<uint64_t> size) {
  // A claimed size is believed at once only if it is an ordinary one; beyond that the data has to earn its room.
  const uint64_t most = std::min(size.value_or(UINT64_MAX), packed.size() * 1000 + (uint64_t{1} << 20));
  for (uint64_t room = packed.size() * (size ? 32 : 8) + 4096;; room *= 4) {
    Bytes out(std::min(room, most));
    const Unpacked result = unpack(method, packed, out);
    if (result == Unpacked::whole && out.size() == size.value_or(out.size())) return out;
    if (result != Unpacked::needs_room || room >= most) return std::nullopt;
  }
}

}  // namespace sonde::image
