#include "perfdata/writing/writer.h"

#include <unistd.h>

#include <fmt/format.h>

#include "perfdata/side_band.h"
#include "perfdata/writing/header_encoding.h"

namespace sonde::perfdata {
namespace {

constexpr size_t write_buffer_bytes = 256 << 10;

}  // namespace

Result<Writer> Writer::start(const OutputFile& file, std::span<const Event> events, Features features,
                             int compression_level) {
  Writer writer(file, std::move(features));
  writer.features_.set_described_events(events);
  writer.features_.erase(Feature::compressed);
  if (compression_level > 0) {
    writer.compressor_.emplace(compression_level);
    writer.features_.set(Feature::compressed, writer.compressor_->describe());
  }
  const Bytes start = file.is_pipe() ? SONDE_TRY(encode_pipe_start(events, writer.features_))
                                     : encode_file_start(events, writer.features_);
  if (!file.is_pipe()) writer.header_ = load<FileHeader>(start.data());
  SONDE_TRY(writer.send(start));
  // perf takes a file without data for a damaged one.
  writer.round_is_empty_ = false;
  SONDE_TRY(writer.end_round());
  return writer;
}

Result<> Writer::write(ByteSpan records) {
  if (records.empty()) return {};
  round_is_empty_ = false;
  if (!compressor_ && buffer_.empty() && records.size() >= write_buffer_bytes) return send_records(records);
  Bytes& buffer = compressor_ ? unpacked_ : buffer_;
  buffer.insert(buffer.end(), records.begin(), records.end());
  return buffer.size() >= write_buffer_bytes ? flush() : Result<>();
}

Result<> Writer::write_trace(const TracePiece& piece, ByteSpan first, ByteSpan second) {
  SONDE_TRY(flush());
  const uint64_t size = align_up(first.size() + second.size(), 8), start = bytes_written_;
  Bytes body, record;
  ByteWriter(body).write<uint64_t>(size);
  ByteWriter(body).write<TracePiece>(piece);
  encode_record(RecordType::auxtrace, 0, body, record);
  const Bytes padding(size - first.size() - second.size());
  for (const ByteSpan part : {ByteSpan(record), first, second, ByteSpan(padding)}) SONDE_TRY(send(part));
  round_is_empty_ = false;
  if (file_->is_pipe()) return {};
  trace_index_.insert(trace_index_.end(), {start, record.size()});
  header_.data.size += bytes_written_ - start;
  return write_header();
}

Result<> Writer::end_round() {
  if (std::exchange(round_is_empty_, true)) return {};
  SONDE_TRY(pack_buffer());
  encode_record(RecordType::finished_round, 0, {}, buffer_);
  return flush();
}

Result<> Writer::flush() {
  SONDE_TRY(pack_buffer());
  Result<> sent = send_records(buffer_);
  buffer_.clear();
  return sent;
}

Result<> Writer::finish() {
  SONDE_TRY(end_round());
  if (file_->is_pipe()) return send(encode_pipe_end(features_));

  if (compressor_) features_.set(Feature::compressed, compressor_->describe());
  if (!trace_index_.empty()) {
    features_.set_number(Feature::auxtrace, trace_index_.size() / 2);
    features_.append(Feature::auxtrace, std::as_bytes(std::span(trace_index_)));
  }
  FileHeader finished = header_;
  if (Result<> sent = send(encode_file_end(features_, finished)); !sent) {
    keep_whole_records({});
    return sent;
  }
  header_ = finished;
  return write_header();
}

Result<> Writer::pack_buffer() {
  if (!compressor_) return {};
  Result<> packed = compressor_->compress(unpacked_, buffer_);
  unpacked_.clear();
  return packed;
}

Result<> Writer::send(ByteSpan bytes) {
  if (const auto written = file_->write(bytes); !written) return cannot_write(written.error());
  bytes_written_ += bytes.size();
  return {};
}

Result<> Writer::send_records(ByteSpan records) {
  Result<> sent = send(records);
  if (file_->is_pipe()) return sent;
  if (!sent) {
    keep_whole_records(records);
    return sent;
  }
  header_.data.size += records.size();
  return write_header();
}

Result<> Writer::write_header() {
  const auto written = write_fully_at(file_->fd(), std::as_bytes(std::span(&header_, 1)), 0);
  if (!written) return cannot_write(written.error());
  return {};
}

// After a write of `records` that failed part of the way.
void Writer::keep_whole_records(ByteSpan records) {
  const int64_t end = ::lseek(file_->fd(), 0, SEEK_CUR);
  for (size_t at = 0; at < records.size();) {
    const size_t size = Record(records.data() + at).size();
    if (static_cast<int64_t>(bytes_written_ + size) > end) break;
    at += size;
    bytes_written_ += size;
    header_.data.size += size;
  }
  // If either fails, the header still describes a shorter file that is whole.
  if (::ftruncate(file_->fd(), static_cast<off_t>(bytes_written_)) == 0) std::ignore = write_header();
}

Failure Writer::cannot_write(int error) const {
  const std::string what = fmt::format("cannot write {}", file_->name());
  if (error == EPIPE) return fail(what, "the program that read it has ended");
  if (error == ETIMEDOUT && file_->is_pipe())
    return fail(what, "the program that reads it has stopped reading", "it has every record up to the last whole one");
  const bool is_full = error == ENOSPC || error == EDQUOT || error == EFBIG;
  return fail_errno(what, error,
                    is_full && header_.data.size > 0 && !file_->is_pipe()
                        ? "what was written so far can be read; make room, choose another place with -o, or use -z"
                        : "");
}

}  // namespace sonde::perfdata
