#include "capture/files/file_series.h"

#include <sys/stat.h>
#include <unistd.h>

#include <chrono>

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "base/byte_writer.h"
#include "capture/waits/wait_trimming.h"

namespace sonde::capture {

FileSeries::FileSeries(perfdata::OutputFile first, const perfdata::EventTable& events, perfdata::Features features,
                       const SeriesOptions& options, Opener opener, Closer closer)
    : file_(std::move(first)),
      path_(file_->path()),
      events_(events),
      features_(std::move(features)),
      options_(options),
      opener_(std::move(opener)),
      closer_(std::move(closer)) {}

Result<> FileSeries::start() {
  sink_ = std::make_unique<FileSink>(
      SONDE_TRY(perfdata::Writer::start(*file_, events_.all(), features_, options_.compression_level)), events_.all());
  opener_(*sink_, *file_);
  header_bytes_ = fresh_from_ = sink_->writer().bytes_written();
  room_ = 0;
  return {};
}

Result<> FileSeries::write(const stream::Chunk& chunk) {
  if (options_.held_bytes == 0) {
    if (options_.switches) ledger_.apply(*chunk);
    return store(chunk);
  }
  held_.push_back(chunk);
  held_bytes_ += chunk->size();
  for (; held_bytes_ - held_.front()->size() >= options_.held_bytes; held_.pop_front()) {
    ledger_.apply(*held_.front());
    held_bytes_ -= held_.front()->size();
  }
  return {};
}

Result<> FileSeries::store(const stream::Chunk& chunk) {
  if (options_.max_bytes == 0) return sink_->write(chunk);
  for (ByteSpan rest = *chunk; !rest.empty();) {
    if (!is_full_ && room_ < perfdata::Record(rest.data()).size()) {
      SONDE_TRY(sink_->writer().flush());
      const uint64_t used = sink_->writer().bytes_written() - header_bytes_;
      room_ = options_.max_bytes - std::min(used, options_.max_bytes);
      is_full_ = room_ < perfdata::Record(rest.data()).size();
    }
    // Past the limit, what explains the samples before it must still go in: the rings are not in step.
    Bytes taken;
    while (const auto record = perfdata::first_record(rest)) {
      if (!is_full_ && record->size() > room_) break;
      rest = rest.subspan(record->size());
      room_ -= std::min<uint64_t>(room_, record->size());
      if (!is_full_ || record->type() != perfdata::RecordType::sample) ByteWriter(taken).append(record->bytes());
    }
    SONDE_TRY(sink_->write(std::make_shared<const Bytes>(std::move(taken))));
  }
  return {};
}

Result<> FileSeries::store_ledger() {
  SONDE_TRY(store(std::make_shared<const Bytes>(ledger_.replay())));
  SONDE_TRY(sink_->end_round(0));
  fresh_from_ = sink_->writer().bytes_written();
  return {};
}

Result<> FileSeries::store_held() {
  SONDE_TRY(store_ledger());
  if (held_bytes_ >= options_.held_bytes) trim_waits_to_start(held_, events_);
  for (const stream::Chunk& chunk : std::exchange(held_, {})) {
    ledger_.apply(*chunk);
    SONDE_TRY(store(chunk));
    SONDE_TRY(sink_->end_round(0));
  }
  held_bytes_ = 0;
  return {};
}

Result<FileSeries::Finished> FileSeries::close_file() {
  if (options_.held_bytes != 0) SONDE_TRY(store_held());
  SONDE_TRY(closer_(*sink_));
  if (options_.stamps_names) SONDE_TRY(stamp_name());
  return Finished{file_->name(), sink_->stats().samples, sink_->writer().bytes_written(), remove_oldest()};
}

Result<> FileSeries::open_next_file(Notes& notes) {
  perfdata::OutputFile next = SONDE_TRY(perfdata::OutputFile::create(path_));
  file_.emplace(std::move(next));
  SONDE_TRY(start());
  SONDE_TRY(file_->commit(notes));
  return options_.held_bytes != 0 ? Result<>() : store_ledger();
}

// As perf names them: the local time, down to hundredths of a second.
Result<> FileSeries::stamp_name() {
  using Hundredths = std::chrono::duration<uint64_t, std::centi>;
  const auto now = std::chrono::duration_cast<Hundredths>(std::chrono::system_clock::now().time_since_epoch());
  last_stamp_ = std::max(last_stamp_, now.count() - 1);
  std::string path;
  do {
    ++last_stamp_;
    path = fmt::format("{}.{:%Y%m%d%H%M%S}{:02}", path_, fmt::localtime(static_cast<std::time_t>(last_stamp_ / 100)),
                       last_stamp_ % 100);
  } while (::access(path.c_str(), F_OK) == 0);
  SONDE_TRY(file_->rename(path));
  if (options_.max_files != 0) finished_paths_.push_back(std::move(path));
  return {};
}

std::optional<bool> FileSeries::remove_oldest() {
  if (finished_paths_.size() <= options_.max_files) return std::nullopt;
  const std::string path = std::move(finished_paths_.front());
  finished_paths_.pop_front();
  struct stat status{};  // A collector may have taken it already.
  return ::stat(path.c_str(), &status) == 0 && ::unlink(path.c_str()) == 0 && status.st_nlink == 1;
}

}  // namespace sonde::capture
