// Follows each exec in a live stream, and each process that already ran, with a record of its command line. Those of
// sampled processes are read again after each round, as a process can change its own.
#pragma once
#include "capture/command_lines/exec_watcher.h"
#include "capture/command_lines/process_titles.h"
#include "perfdata/side_band.h"
#include "stream/record_sink.h"

namespace sonde::capture {

class CommandLineStage : public stream::RecordSink {
 public:
  // For the session's rounds: a changed title is seen this much later.
  static constexpr std::chrono::milliseconds reading_interval{20};

  // Make it before the workload is released.
  CommandLineStage(kernel::Kernel& kernel, const perfdata::EventTable& events, const events::Targets& targets,
                   stream::RecordSink& next);
  // The one command line that is known however soon its process ends.
  void expect(int pid, std::span<const std::string> command);

  Result<> write(const stream::Chunk& chunk) override;
  Result<> end_round(double backlog) override;
  Result<> finish() override { return next_.finish(); }

  uint64_t programs() const { return programs_; }
  uint64_t missed() const { return missed_; }  // Programs that were gone before their words could be read.

 private:
  struct Process {
    ProcessTitle title;
    uint64_t exec_time = 0;
  };

  std::string words_of_exec(const perfdata::CommRecord& comm, uint64_t time);
  void note_sample(perfdata::Record record);

  kernel::Kernel& kernel_;
  const perfdata::EventTable& events_;
  stream::RecordSink& next_;
  std::unique_ptr<ExecWatcher> watcher_;  // May be null.
  absl::flat_hash_map<int32_t, Process> processes_;
  absl::flat_hash_map<int32_t, uint64_t> sampled_;  // In this round, with the time of the first sample.
  int expected_pid_ = 0;
  std::string expected_words_;
  uint64_t programs_ = 0;
  uint64_t missed_ = 0;
};

}  // namespace sonde::capture
