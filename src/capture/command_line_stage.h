// Follows each exec in a live stream, and each process that already ran, with a record of its command line.
#pragma once
#include "capture/exec_watcher.h"
#include "capture/record_sink.h"
#include "perfdata/side_band.h"

namespace sonde::capture {

class CommandLineStage : public RecordSink {
 public:
  // Make it before the workload is released.
  CommandLineStage(kernel::Kernel& kernel, const perfdata::EventTable& events, const events::Targets& targets,
                   RecordSink& next);
  // The one command line that is known however soon its process ends.
  void expect(int pid, std::span<const std::string> command);

  Result<> write(const Chunk& chunk) override;
  Result<> end_round(double backlog) override { return next_.end_round(backlog); }
  Result<> finish() override { return next_.finish(); }

  uint64_t programs() const { return programs_; }
  uint64_t missed() const { return missed_; }  // Programs that were gone before their words could be read.

 private:
  std::string words_of_exec(const perfdata::CommRecord& comm, uint64_t time);

  kernel::Kernel& kernel_;
  const perfdata::EventTable& events_;
  RecordSink& next_;
  std::unique_ptr<ExecWatcher> watcher_;  // May be null.
  int expected_pid_ = 0;
  std::string expected_words_;
  uint64_t programs_ = 0;
  uint64_t missed_ = 0;
};

}  // namespace sonde::capture
