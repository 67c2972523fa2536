#include "perfdata/reading/spool.h"

#include "base/byte_writer.h"

namespace sonde::perfdata {

Result<Spool::Position> Spool::keep(Record record) {
  const size_t room = piece_ ? piece_->room() : current_ ? piece_size - unwritten_.size() : 0;
  if (record.size() > room) SONDE_TRY(start_piece());
  if (piece_) {
    piece_->append(record.bytes());
    return Position{current_, piece_->size() - record.size()};
  }
  ByteWriter(unwritten_).append(record.bytes());
  return Position{current_, file_size_ + unwritten_.size() - record.size()};
}

Result<> Spool::flush() {
  if (const auto written = write_fully(file_fd_, unwritten_); !written) {
    return fail_errno("cannot write a temporary file", written.error(), "set TMPDIR to a directory with more room");
  }
  file_size_ += unwritten_.size();
  unwritten_.clear();
  return {};
}

Result<> Spool::start_piece() {
  constexpr uint64_t file_limit = 256 << 20;  // Then a new file, so that this one can be freed.
  SONDE_TRY(flush());
  std::erase_if(pieces_, [](const auto& piece) { return piece.expired(); });
  if (pieces_.size() * piece_size < memory_bytes_) {
    current_ = piece_ = std::make_shared<MemoryStorage>(piece_size);
    pieces_.emplace_back(current_);
    return {};
  }
  if (!file_ || file_size_ >= file_limit) {
    UniqueFd fd = SONDE_TRY(make_temporary_file());
    file_fd_ = fd.get();
    file_ = file_storage(std::move(fd), "a temporary file");
    file_size_ = 0;
  }
  piece_ = nullptr;
  current_ = file_;
  return {};
}

}  // namespace sonde::perfdata
