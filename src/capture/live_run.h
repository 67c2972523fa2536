// What every command that samples a running target does: it opens the events, passes their records through the stages
// of the features to the command's own sink, runs the workload, and waits for the end.
#pragma once
#include <deque>

#include "capture/binaries/binary_keeper.h"
#include "capture/capture_feature.h"
#include "capture/jit/jit_keeper.h"
#include "capture/session.h"
#include "capture/stacks/deep_stacks.h"
#include "capture/stacks/sample_ring.h"
#include "capture/stacks/stack_sampling.h"
#include "capture/targets/marker_events.h"
#include "cli/exit.h"
#include "resolve/recording.h"
#include "runtimes/process_table.h"

namespace sonde::capture {

using CaptureFeatures = std::vector<std::unique_ptr<CaptureFeature>>;
CaptureFeatures make_all_features();

constexpr uint64_t usual_heap_interval = 64 << 10;

struct LiveOptions {
  cli::OptionTable feature_options();

  TargetOptions target;
  SessionOptions session;
  StackSampling stacks;
  bool off_cpu = false;
  std::chrono::nanoseconds wait_threshold = std::chrono::milliseconds(1);  // Shorter waits may be sampled.
  std::optional<std::chrono::milliseconds> open_wait_interval;  // How often waits that go on are passed on so far.
  std::optional<uint64_t> heap_interval;  // The bytes for each sample of the heap, if that is recorded.
  bool pauses = false;
  bool script_frames = true;
  bool stacks_for_scripts = false;  // Take stacks unasked if the target has a runtime. Cleared if none are so taken.
  bool command_lines = false;
  bool dry_run = false;
  bool is_recorded = false;        // The stream goes into files.
  bool keeps_few_samples = false;  // So counts of all of them would tell the user nothing.
  bool names_code = true;          // So the files that are mapped must be held open.
  bool needs_order = false;  // Records are to be sorted by time, and their stacks unwound, on the way to the sink.
  // A command may put one of its own first. The run takes them over.
  CaptureFeatures features = make_all_features();
};

// The world outside a run.
struct Host {
  kernel::Kernel& kernel;
  Notes& notes;
  std::string buildid_dir;
  std::string_view version;  // Our own.
  runtimes::FollowedProcess::OpenMemory open_memory = runtimes::ProcessMemory::open;
};

// Declare it after its sink, which its threads use until it has stopped or is gone.
class LiveRun {
 public:
  LiveRun(LiveOptions& options, Host host, std::span<const std::string> command = {})
      : options_(options), host_(std::move(host)), command_(command) {}

  // The steps, in order.
  // Finds the target, and the features that take part.
  Result<> prepare();
  // Takes over the signals that end a run, and makes the process for the command, if any. It is held until start().
  // A caller that has no command and minds signals itself can leave this out, and then never calls wait().
  Result<> supervise(WorkloadOptions settings = {});
  Result<> define_markers();  // open() does this itself.
  Result<> open();
  Result<> start(stream::RecordSink& sink);
  // Returns at the deadline, for one of `watched`, or earlier. False once the workload or the target has ended, the
  // sink has failed, or a signal says to stop.
  Result<bool> wait(std::span<pollfd> watched,
                    Supervisor::Clock::time_point deadline = Supervisor::Clock::time_point::max());
  // Delivers the last records, and finishes the sink. The error may be an earlier one of the sink's.
  Result<> stop();
  void explain(RunTotals& totals);
  // As the workload ended, or by the signal that stopped the run. Says so if a signal killed the workload.
  Exit exit() const;

  Result<> set_sampling(bool on);

  LiveOptions& options() const { return options_; }
  const Host& host() const { return host_; }
  kernel::Kernel& kernel() const { return host_.kernel; }
  Notes& notes() const { return host_.notes; }
  std::span<const std::string> command() const { return command_; }
  const Target& target() const { return target_; }
  const CaptureFeatures& features() const { return features_; }
  Supervisor* supervisor() const { return supervisor_.get(); }
  Workload* workload() const { return workload_.get(); }
  int workload_pid() const { return workload_ ? workload_->pid() : 0; }
  void hurry() const;  // Has the rings drained now. From any thread.
  DeepStacks& deep_stacks() { return deep_stacks_; }
  std::unique_ptr<SampleRing>& wait_samples() { return wait_samples_; }  // Set where BPF chooses among waits.
  runtimes::ProcessTable& runtimes() { return runtimes_; }
  BinaryKeeper& binaries() { return binaries_; }
  std::optional<JitKeeper>& jit_files() { return jit_files_; }  // For whoever writes files to fill, before start().

  // Once open.
  Session& session() const { return *session_; }
  size_t first_added_event() const { return session_->events().size() - added_events_; }  // By a feature.
  const perfdata::EventTable& events() const { return *tables_.back(); }                  // As the sink gets them.
  const perfdata::Features& header() const { return header_; }  // What is known before the first sample.
  resolve::LiveSources live_sources();
  // For a sink that names the samples itself.
  std::unique_ptr<resolve::Recording> make_recording(resolve::RecordingOptions options);

 private:
  void tell_of_sampling(bool on);

  LiveOptions& options_;
  Host host_;
  std::span<const std::string> command_;
  Target target_;
  size_t added_events_ = 0;
  std::deque<perfdata::EventTable> changed_tables_;
  std::vector<const perfdata::EventTable*> tables_;  // What each feature gets, and then what the sink gets.
  perfdata::Features header_;
  bool workload_had_ended_ = false;  // At stop().
  // Each uses those before it.
  UniqueFd hurry_;
  std::unique_ptr<Supervisor> supervisor_;
  std::unique_ptr<Workload> workload_;
  MarkerEvents markers_;
  BinaryKeeper binaries_;
  runtimes::ProcessTable runtimes_{host_.open_memory};
  DeepStacks deep_stacks_;
  std::unique_ptr<SampleRing> wait_samples_;
  std::optional<JitKeeper> jit_files_;
  CaptureFeatures features_;
  std::unique_ptr<Session> session_;
};

}  // namespace sonde::capture
