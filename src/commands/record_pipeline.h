// What `record` does with a live stream: keeps the files that it maps, unwinds its stacks, and writes it.
#pragma once
#include "capture/file_sink.h"
#include "capture/keeping_stage.h"
#include "commands/record_command.h"
#include "resolve/unwinding_stage.h"

namespace sonde::commands {

// What is known of the machine and the events before the first sample.
Result<perfdata::Features> opening_features(const capture::Session& session, Context& context);

class RecordPipeline {
 public:
  // Writes the start of the recording. The events and the file must outlive the pipeline.
  static Result<std::unique_ptr<RecordPipeline>> start(const capture::Session& session,
                                                       const perfdata::OutputFile& file, const RecordOptions& options,
                                                       Context& context);

  capture::RecordSink& entrance() { return *keeping_; }

  // Once the stream and the workload have ended: completes the file, and puts what readers will need into the
  // build-id cache.
  Result<> close();
  // Says what was written, and what was lost.
  void summarize(const perfdata::OutputFile& file);

 private:
  RecordPipeline(const capture::Session& session, const RecordOptions& options, Context& context)
      : session_(session), options_(options), context_(context), jit_files_(context.kernel) {}
  void warn_of_losses();

  const capture::Session& session_;
  const RecordOptions& options_;
  Context& context_;
  capture::BinaryKeeper binaries_;
  capture::JitKeeper jit_files_;
  std::optional<capture::FileSink> file_sink_;
  std::optional<resolve::UnwindingStage> unwinding_;
  std::optional<capture::KeepingStage> keeping_;
};

}  // namespace sonde::commands
