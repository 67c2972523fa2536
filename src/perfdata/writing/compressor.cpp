#include "perfdata/writing/compressor.h"

#include <zstd.h>

#include "base/byte_writer.h"
#include "perfdata/record.h"

namespace sonde::perfdata {
namespace {

// A slice fits one record even if it does not shrink, so no reader meets a zstd block that is cut in two.
constexpr size_t compressed_slice_bytes = 63 << 10;
static_assert(ZSTD_COMPRESSBOUND(compressed_slice_bytes) + sizeof(RecordHeader) <= max_record_size);

// perf unpacks each record into a buffer of this size, behind what remains of the record before.
constexpr uint32_t unpacking_buffer_bytes = 256 << 10;

}  // namespace

Compressor::Compressor(int level) : context_(ZSTD_createCCtx(), ZSTD_freeCCtx), level_(level) {
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, level);
}

Result<> Compressor::compress(ByteSpan records, Bytes& out) {
  while (!records.empty()) {
    // Whole records where possible: some readers cannot join the halves of one.
    size_t size = 0;
    while (size < records.size()) {
      const size_t next = size + Record(records.data() + size).size();
      if (next > compressed_slice_bytes && size > 0) break;
      size = next;
    }
    const size_t fitting = std::min(size, compressed_slice_bytes);
    SONDE_TRY(compress_slice(records.first(fitting), out));
    if (fitting < size) SONDE_TRY(compress_slice(records.subspan(fitting, size - fitting), out));
    records = records.subspan(size);
  }
  return {};
}

Result<> Compressor::compress_slice(ByteSpan slice, Bytes& out) {
  std::array<std::byte, max_record_size - sizeof(RecordHeader)> packed;
  ZSTD_inBuffer input{slice.data(), slice.size(), 0};
  ZSTD_outBuffer output{packed.data(), packed.size(), 0};
  if (const size_t left = ZSTD_compressStream2(context_.get(), &output, &input, ZSTD_e_flush); left != 0) {
    return fail("cannot compress the recording", ZSTD_getErrorName(left), "use a lower level, or leave out -z");
  }
  // Not padded: perf 6.1 knows only this type, whose payload runs to the end of the record.
  ByteWriter writer(out);
  writer.write<RecordHeader>({RecordType::compressed, 0, static_cast<uint16_t>(sizeof(RecordHeader) + output.pos)});
  writer.append(ByteSpan(packed).first(output.pos));
  bytes_in_ += slice.size();
  bytes_out_ += output.pos;
  return {};
}

Bytes Compressor::describe() const {
  constexpr uint32_t version = 0, zstd = 1;
  const auto ratio = static_cast<uint32_t>(bytes_out_ ? (bytes_in_ + bytes_out_ / 2) / bytes_out_ : 0);
  Bytes bytes;
  ByteWriter(bytes).write<std::array<uint32_t, 5>>(
      {version, zstd, static_cast<uint32_t>(level_), ratio, unpacking_buffer_bytes});
  return bytes;
}

}  // namespace sonde::perfdata
