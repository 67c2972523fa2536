// The main thread of a running `record`. It waits for the end, and meanwhile acts on -D, --control and SIGUSR2, and
// notices CPUs that come and go.
#pragma once
#include "capture/control_channel.h"
#include "capture/targets/supervisor.h"
#include "command/recording/pipeline.h"

namespace sonde::command {

// Takes SIGUSR2 over for good. Call it after the workload's process has been made, and before any thread.
Result<UniqueFd> take_switch_signal();

struct RunningRecord {
  const RecordOptions& options;
  capture::Supervisor& supervisor;
  capture::Workload* workload;  // May be null, as may `control`.
  capture::ControlChannel* control;
  capture::Session& session;
  RecordPipeline& pipeline;
  int switch_signal_fd;
  int pipe_fd;  // Of the recording, or -1.
};

// Returns when the workload or the target has ended, the file cannot take more, or a signal or command says to stop.
Result<> steer_record(const RunningRecord& record, Context& context);

}  // namespace sonde::command
