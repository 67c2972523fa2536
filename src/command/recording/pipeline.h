// What `record` does with a live stream. In order: it keeps the files that are mapped, accounts for unsampled time,
// adds command lines, looks at sleeping threads, unwinds stacks and puts records in order, turns switches into waits,
// and writes one file or many.
#pragma once
#include <atomic>

#include "capture/binaries/cache_filler.h"
#include "capture/binaries/keeping_stage.h"
#include "capture/command_lines/command_line_stage.h"
#include "capture/files/file_series.h"
#include "capture/stacks/unwinding_stage.h"
#include "capture/targets/left_out_children.h"
#include "capture/unsampled_stage.h"
#include "capture/waits/sleeper_stage.h"
#include "capture/waits/wait_stage.h"
#include "command/recording/record_command.h"

namespace sonde::command {

class RecordPipeline : public stream::RecordSink {
 public:
  // Writes the start of the recording. `workload_pid` and `command` are those of a workload that is still held.
  static Result<std::unique_ptr<RecordPipeline>> start(const capture::Session& session, perfdata::OutputFile file,
                                                       const RecordOptions& options, int workload_pid,
                                                       std::span<const std::string> command, Context& context);

  Result<> write(const stream::Chunk& chunk) override { return entrance_->write(chunk); }
  Result<> end_round(double backlog) override;
  Result<> finish() override { return entrance_->finish(); }

  // These are for the main thread, while the stream runs on another.
  Result<> commit();  // Gives the first file its name. No file ends before that.
  void set_sampling(bool on);
  void request_switch() { ++switches_asked_; }
  bool is_switching() const { return switches_done_ != switches_asked_; }
  int full_fd() const { return full_.get(); }  // Readable once --max-size is reached.

  // Once the stream and the workload have ended: completes the file, puts what readers will need into the build-id
  // cache, and says what was written and what was lost.
  Result<> close();

 private:
  using Clock = std::chrono::steady_clock;

  RecordPipeline(const capture::Session& session, const RecordOptions& options, Context& context)
      : session_(session),
        options_(options),
        context_(context),
        jit_files_(!options.no_build_ids && !options.no_build_id_cache),
        left_out_(context.kernel, session.target()) {}
  Result<> connect_stages(perfdata::OutputFile file, std::span<const std::string> command);
  bool is_switch_due();
  Result<> switch_file();
  void release_unused_files();
  void begin_file(capture::FileSink& sink, const perfdata::OutputFile& file);
  Result<capture::FileSeries::Finished> close_file();
  Result<> complete_file(capture::FileSink& sink);
  void warn_of_losses(const capture::StreamStats& stats);
  void note_gaps();
  void announce(const capture::FileSeries::Finished& file);

  const capture::Session& session_;
  const RecordOptions& options_;
  Context& context_;
  capture::BinaryKeeper binaries_;
  capture::JitKeeper jit_files_;
  std::optional<capture::CacheFiller> cache_;
  capture::LeftOutChildren left_out_;
  perfdata::EventTable unwound_events_, stored_events_;
  // Each feeds one before it.
  std::optional<capture::FileSeries> files_;
  std::optional<capture::WaitStage> waits_;
  std::optional<capture::UnwindingStage> unwinding_;
  std::optional<capture::SleeperStage> sleepers_;
  std::optional<capture::CommandLineStage> command_lines_;
  std::optional<capture::UnsampledStage> unsampled_;
  std::optional<capture::KeepingStage> keeping_;
  stream::RecordSink* entrance_ = nullptr;

  UniqueFd full_;
  std::atomic<bool> is_committed_ = false;
  std::atomic<uint64_t> switches_asked_ = 0, switches_done_ = 0;
  uint64_t switches_awaited_ = 0;  // Those asked for when the countdown began.
  uint32_t rounds_to_switch_ = 0;
  Clock::time_point switch_at_;
  Clock::time_point last_release_ = Clock::now();
  size_t files_after_release_ = 0;
  bool has_explained_silence_ = false;  // A warning has said why there are few samples or none.
};

}  // namespace sonde::command
