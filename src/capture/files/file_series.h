// The end of the recorder's stream: one file, or a series of files each of which can be read alone.
#pragma once
#include <deque>
#include <functional>

#include "capture/files/file_sink.h"
#include "capture/files/ledger.h"

namespace sonde::capture {

struct SeriesOptions {
  bool switches = false;      // Then records must come in the order of time.
  bool stamps_names = false;  // A finished file gets the time after its name.
  uint32_t max_files = 0;     // Older ones are removed. 0 for no limit, as in the next.
  uint64_t max_bytes = 0;     // Of records in one file.
  uint64_t held_bytes = 0;    // If set, only the latest so many are written, when a file ends. Also needs order.
  int compression_level = 0;
};

class FileSeries : public stream::RecordSink {
 public:
  using Opener = std::function<void(FileSink&, const perfdata::OutputFile&)>;  // Before the first record.
  // Ends with FileSink::close.
  using Closer = std::function<Result<>(FileSink&)>;
  struct Finished {
    std::string name;  // For messages.
    uint64_t samples = 0;
    uint64_t bytes = 0;
    // Set if it made the oldest file one too many: whether that is no more, rather than moved or linked elsewhere.
    std::optional<bool> deleted_oldest;
  };

  FileSeries(perfdata::OutputFile first, const perfdata::EventTable& events, perfdata::Features features,
             const SeriesOptions& options, Opener opener, Closer closer);
  Result<> start();

  Result<> write(const stream::Chunk& chunk) override;
  Result<> end_round(double backlog) override { return sink_->end_round(backlog); }
  Result<> finish() override { return sink_->finish(); }

  Result<Finished> close_file();
  Result<> open_next_file(Notes& notes);

  perfdata::OutputFile& file() { return *file_; }
  FileSink& sink() { return *sink_; }
  const Ledger& ledger() const { return ledger_; }
  // Since the file's opening description of what already ran.
  uint64_t fresh_bytes() const { return sink_->writer().bytes_written() - fresh_from_; }
  bool is_full() const { return is_full_; }

 private:
  Result<> store(const stream::Chunk& chunk);
  Result<> store_ledger();
  Result<> store_held();
  Result<> stamp_name();
  std::optional<bool> remove_oldest();

  std::optional<perfdata::OutputFile> file_;
  std::string path_;
  const perfdata::EventTable& events_;
  perfdata::Features features_;
  SeriesOptions options_;
  Opener opener_;
  Closer closer_;
  std::unique_ptr<FileSink> sink_;
  Ledger ledger_{events_};  // Of the records before the held ones.
  std::deque<stream::Chunk> held_;
  uint64_t held_bytes_ = 0;
  uint64_t header_bytes_ = 0;
  uint64_t fresh_from_ = 0;
  uint64_t room_ = 0;  // Bytes that surely fit, however they compress.
  bool is_full_ = false;
  uint64_t last_stamp_ = 0;
  std::deque<std::string> finished_paths_;
};

}  // namespace sonde::capture
