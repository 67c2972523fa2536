// The end of the recorder's stream: one file, or a series of files each of which can be read alone.
#pragma once
#include <atomic>
#include <deque>

#include "capture/binaries/cache_filler.h"
#include "capture/files/side_band_snapshot.h"
#include "capture/live_run.h"

namespace sonde::capture {

struct FileOptions {
  // Under this and `overwrite`, records must come in the order of time.
  struct Switching {
    bool is_on = false;
    std::chrono::milliseconds interval{};  // 0 for none, as in the next two.
    uint64_t bytes = 0;
    uint32_t max_files = 0;
    std::vector<std::string> events;  // A sample of one of these ends the file too.
  };

  Switching switching;
  bool overwrite = false;     // Only the latest records are written, when a file ends.
  bool stamps_names = false;  // A finished file gets the time after its name.
  uint64_t max_bytes = 0;     // Of records in one file. 0 for no limit.
  int compression_level = 0;
  bool no_build_ids = false;
  bool no_build_id_cache = false;
  bool all_build_ids = false;
  std::vector<std::string> command_line;  // For the header.
};

class FileSeries : public stream::RecordSink {
 public:
  // The run is open, and has not started.
  FileSeries(LiveRun& run, const FileOptions& options, perfdata::OutputFile first);
  Result<> start();

  Result<> write(const stream::Chunk& chunk) override;
  Result<> end_round(double backlog) override;
  Result<> finish() override;

  // These are for the main thread, while the stream runs on another.
  Result<> commit();  // Gives the first file its name. No file ends before that.
  void request_switch() { ++switches_asked_; }
  bool is_switching() const { return switches_done_ != switches_asked_; }
  int full_fd() const { return full_.get(); }  // Readable once `max_bytes` is reached.

  // Once the stream and the workload have ended: completes the file, puts what readers will need into the build-id
  // cache, and says what was written and what was lost.
  Result<> close();

 private:
  using Clock = std::chrono::steady_clock;

  Result<> begin_file();
  Result<> store(const stream::Chunk& chunk);
  Result<> store_snapshot();
  Result<> store_held();
  void look_for_switch_event(ByteSpan records);
  bool is_switch_due();
  Result<> switch_file();
  void release_unused_files();
  Result<> close_file();
  Result<> stamp_name();
  void remove_oldest();
  void warn_of_losses() const;
  void announce(bool has_explained_silence) const;

  LiveRun& run_;
  const FileOptions& options_;
  const perfdata::EventTable& events_ = run_.events();
  std::optional<perfdata::OutputFile> file_;
  std::string path_ = file_->path();
  std::unique_ptr<FileSink> sink_;
  SampledFiles::Which listed_files_ = options_.all_build_ids ? SampledFiles::Which::all : SampledFiles::Which::sampled;
  std::optional<CacheFiller> cache_;
  std::atomic<bool> is_committed_ = false;

  SideBandSnapshot snapshot_{events_};  // Of the records before the held ones.
  std::deque<stream::Chunk> held_;      // Under `overwrite`.
  uint64_t held_bytes_ = 0, max_held_bytes_ = 0;

  uint64_t header_bytes_ = 0;
  uint64_t fresh_from_ = 0;  // The end of the file's opening description of what already ran.
  uint64_t room_ = 0;        // Bytes that surely fit, however they compress.
  bool is_full_ = false;
  UniqueFd full_;

  std::atomic<uint64_t> switches_asked_ = 0, switches_done_ = 0;
  uint64_t switches_awaited_ = 0;  // Those asked for when the countdown began.
  uint32_t rounds_to_switch_ = 0;
  Clock::time_point switch_at_ = Clock::now() + options_.switching.interval;
  Clock::time_point last_release_ = Clock::now();
  size_t files_after_release_ = 0;
  uint64_t last_stamp_ = 0;
  std::deque<std::string> finished_paths_;
};

}  // namespace sonde::capture
