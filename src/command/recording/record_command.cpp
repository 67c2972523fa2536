// `record`: from the first event opened to the last byte written.
#include "command/recording/record_command.h"

#include <sys/stat.h>
#include <unistd.h>

#include <ctime>

#include "capture/files/machine_features.h"
#include "capture/jit/jit_runtimes.h"
#include "capture/targets/workload.h"
#include "command/recording/steering.h"
#include "text/attr_text.h"

namespace sonde::command {
namespace {

bool is_standard_output(const perfdata::OutputFile& file) {
  struct stat ours{}, standard{};
  return file.is_pipe() && ::fstat(file.fd(), &ours) == 0 && ::fstat(STDOUT_FILENO, &standard) == 0 &&
         ours.st_dev == standard.st_dev && ours.st_ino == standard.st_ino;
}

Result<> settle_off_cpu(RecordOptions& options, const capture::Target& target, kernel::Kernel& kernel) {
  if (target.cpus_chosen) {
    return fail_usage("cannot use --off-cpu with -C", "a thread that moves to another CPU would seem to wait",
                      "use -a, -p or a command");
  }
  events::Sampling& sampling = options.session.sampling;
  options.stacks.is_wanted = true;
  // Running is to be added to waiting, so it is measured in time too.
  if (options.session.selection.requests.empty()) options.session.selection.requests = {{"cpu-clock"}};
  if (!sampling.clock_id) sampling.clock_id = CLOCK_MONOTONIC;  // One that we can read, for waits that do not end.
  options.session.adjust_plan = [&kernel, earlier = options.session.adjust_plan,
                                 walks = sampling.call_graph.mode == events::CallGraph::Mode::fp](events::Plan& plan) {
    if (earlier) earlier(plan);
    capture::add_wait_events(kernel, walks, plan);
  };
  return {};
}

// Works out what the options imply for each other.
Result<> settle_record_options(RecordOptions& options, const capture::Target& target, kernel::Kernel& kernel) {
  events::Sampling& sampling = options.session.sampling;
  SONDE_TRY(settle_series_options(options));
  if (options.off_cpu) SONDE_TRY(settle_off_cpu(options, target, kernel));
  options.stacks.apply(options.session);
  if (options.latency && target.kind == capture::Target::Kind::cpus) {
    return fail_usage("--latency needs a command, -p, -t or -u", "it measures how parallel one program is");
  }
  sampling.context_switches |= options.latency;
  if (options.jit && !sampling.clock_id) sampling.clock_id = CLOCK_MONOTONIC;  // The clock of jitdump files.
  if (options.command_lines) options.session.drain_interval = capture::CommandLineStage::reading_interval;
  options.session.starts_paused = !options.switch_times.empty() || options.waits_for_control;
  sampling.separate_tracking |= !options.control.empty();
  return {};
}

Result<Exit> rehearse_recording(const RecordOptions& options, const capture::Target& target, Context& context) {
  const events::OpenedEvents opened =
      SONDE_TRY(capture::Session::rehearse(context.kernel, options.session, target, context.notes));
  if (context.notes.verbosity() <= 0) return {};
  const std::vector<perfdata::PmuMapping> pmus = capture::describe_machine(context.kernel).pmu_mappings();
  for (const perfdata::Event& event : opened.described())
    context.out.print("{}: {}\n", event.name, text::describe_attr(event, pmus));
  return {};
}

class Recorder {
 public:
  Recorder(const RecordOptions& options, const capture::Target& target, Context& context)
      : options_(options), target_(target), context_(context) {}

  Result<Exit> run(std::span<const std::string> command) {
    Result<Exit> exit = record(command);
    if (exit || !supervisor_ || !supervisor_->is_asked_to_stop()) return exit;
    context_.notes.error(exit.error());
    supervisor_->wait(nullptr, capture::Supervisor::Clock::now());  // Takes a signal that is still pending.
    return Exit::by_signal(supervisor_->stop_signal());
  }

 private:
  Result<Exit> record(std::span<const std::string> command) {
    SONDE_TRY(start(command));
    const Result<> sampled = steer_record({options_, *supervisor_, workload_.get(), control_ ? &*control_ : nullptr,
                                           *session_, *pipeline_, switch_signal_.get(), pipe_fd_},
                                          context_);
    Exit exit = exit_of_recording();
    context_.notes.status({});
    // The records come first: the workload may take its time to end.
    pipeline_->set_sampling(false);
    SONDE_TRY(session_->stop());
    if (workload_) workload_->terminate();
    SONDE_TRY(pipeline_->close());
    supervisor_->wait(nullptr, capture::Supervisor::Clock::now());
    if (const int signal = supervisor_->stop_signal()) exit = Exit::by_signal(signal);
    return sampled.map([exit] { return exit; });
  }

  Result<> start(std::span<const std::string> command) {
    if (!options_.control.empty()) control_ = SONDE_TRY(capture::ControlChannel::open(options_.control));
    // Opening a FIFO waits for its reader, so that comes while Ctrl-C still ends us at once.
    perfdata::OutputFile file =
        SONDE_TRY(perfdata::OutputFile::create(perfdata::output_path_or_default(options_.output)));
    supervisor_ = SONDE_TRY(capture::Supervisor::start());
    if (!command.empty()) {
      capture::WorkloadOptions settings{.output_to_stderr = is_standard_output(file)};
      if (options_.jit) settings.environment = capture::jit_environment();
      workload_ = SONDE_TRY(capture::Workload::start_held(command, *supervisor_, settings));
    }
    switch_signal_ = SONDE_TRY(take_switch_signal());
    if (file.is_pipe()) {
      pipe_fd_ = file.fd();
      file.give_up_on_stall_if([this] { return supervisor_->is_asked_to_stop(); });
    }
    const int workload_pid = workload_ ? workload_->pid() : 0;
    session_ =
        SONDE_TRY(capture::Session::open(context_.kernel, options_.session, target_, workload_pid, context_.notes));
    pipeline_ = SONDE_TRY(RecordPipeline::start(*session_, std::move(file), options_, workload_pid, command, context_));
    const bool samples_at_once = !options_.session.starts_paused;
    if (target_.kind != capture::Target::Kind::cpus) pipeline_->set_sampling(samples_at_once);
    SONDE_TRY(session_->start(*pipeline_));
    pipeline_->set_sampling(samples_at_once);
    if (workload_) {
      SONDE_TRY(workload_->release());
    } else {
      context_.notes.status("recording; press Ctrl-C to stop");
    }
    // Not before: a mistyped event or command must not cost the previous recording its name.
    return pipeline_->commit();
  }

  Exit exit_of_recording() {
    if (const int signal = supervisor_->stop_signal()) return Exit::by_signal(signal);
    if (!workload_ || !workload_->has_ended()) return {};
    workload_->note_fatal_signal(context_.notes);
    return {workload_->exit_status()};
  }

  const RecordOptions& options_;
  const capture::Target& target_;
  Context& context_;
  // Each uses those before it.
  std::unique_ptr<capture::Supervisor> supervisor_;
  std::unique_ptr<capture::Workload> workload_;
  std::optional<capture::ControlChannel> control_;
  UniqueFd switch_signal_;
  int pipe_fd_ = -1;
  std::unique_ptr<RecordPipeline> pipeline_;
  std::unique_ptr<capture::Session> session_;
};

}  // namespace

Result<Exit> RecordCommand::run(std::span<const std::string> command, Context& context) {
  options_.target.keep_to_named_threads();
  if (options_.jit && command.empty()) {
    return fail_usage("--jit needs a command", "a runtime reads its switches when it starts",
                      "leave it out: the map of a runtime that was started with its switches is found anyway");
  }
  // A dry run without a target is planned as for a command, which needs no privilege.
  const capture::Target target = SONDE_TRY(
      capture::resolve_target(context.kernel, options_.target, !command.empty() || options_.dry_run, context.notes));
  SONDE_TRY(settle_record_options(options_, target, context.kernel));
  if (options_.dry_run) return rehearse_recording(options_, target, context);
  return Recorder(options_, target, context).run(command);
}

}  // namespace sonde::command
