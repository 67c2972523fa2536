// `record`: from the first event opened to the last byte written.
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <ctime>

#include <fmt/format.h>

#include "capture/jit_runtimes.h"
#include "capture/machine_features.h"
#include "capture/ring_budget.h"
#include "capture/workload.h"
#include "commands/record_command.h"
#include "commands/record_pipeline.h"
#include "kernel/machine.h"
#include "output/attr_text.h"

namespace sonde::commands {
namespace {

// At 4000 Hz, copying stacks costs the workload 8% and overruns the smallest rings. Not 1000, which would fall into
// step with periodic work.
constexpr uint64_t unwinding_frequency = 999;

bool is_standard_output(const perfdata::OutputFile& file) {
  struct stat ours{}, standard{};
  return file.is_pipe() && ::fstat(file.fd(), &ours) == 0 && ::fstat(STDOUT_FILENO, &standard) == 0 &&
         ours.st_dev == standard.st_dev && ours.st_ino == standard.st_ino;
}

// Equal for the CPUs of one core, package or node.
std::string cpu_unit_name(kernel::Kernel& kernel, const std::string& unit, int cpu) {
  std::string folder = fmt::format("/sys/devices/system/cpu/cpu{}", cpu);
  if (unit == "core") return kernel::read_line(kernel, folder + "/topology/thread_siblings_list").value_or("");
  if (unit == "package") return kernel::read_line(kernel, folder + "/topology/physical_package_id").value_or("");
  if (unit == "cpu") return folder;
  for (const std::string& name : kernel.list_folder(folder).value_or(std::vector<std::string>())) {
    if (name.starts_with("node")) return name;
  }
  return {};
}

// Works out what the options imply for each other.
Result<> settle_record_options(RecordOptions& options, const capture::Target& target, kernel::Kernel& kernel) {
  events::Sampling& sampling = options.session.sampling;
  if (options.wants_stacks && !options.has_call_graph_mode) {
    sampling.call_graph = {events::CallGraph::Mode::dwarf, capture::fullest_stack_copy};
    sampling.default_frequency = unwinding_frequency;
    options.session.fits_stack_copies = true;
  }
  if (options.latency && target.kind == capture::Target::Kind::cpus) {
    return fail_usage("--latency needs a command, -p, -t or -u", "it measures how parallel one program is");
  }
  sampling.context_switches |= options.latency;
  if (options.jit && !sampling.clock_id) sampling.clock_id = CLOCK_MONOTONIC;  // The clock of jitdump files.
  options.session.starts_paused = !options.switch_times.empty();
  if (!options.drain_threads.empty()) {
    options.session.drain_group = [&kernel, unit = options.drain_threads](int cpu) {
      return cpu_unit_name(kernel, unit, cpu);
    };
  }
  return {};
}

Result<Exit> rehearse_recording(const RecordOptions& options, const capture::Target& target, Context& context) {
  const events::OpenedEvents opened =
      SONDE_TRY(capture::Session::rehearse(context.kernel, options.session, target, context.notes));
  if (context.notes.verbosity() <= 0) return {};
  const std::vector<perfdata::PmuMapping> pmus = capture::describe_machine(context.kernel).pmu_mappings();
  for (const perfdata::Event& event : opened.described())
    context.out.print("{}: {}\n", event.name, output::describe_attr(event, pmus));
  return {};
}

// Returns when the workload or the target has ended, the file cannot take more, or a signal says to stop.
Result<> sample_until_stopped(capture::Session& session, capture::Supervisor& supervisor, capture::Workload* workload,
                              const capture::Target& target, std::span<const std::chrono::milliseconds> switch_times) {
  using Wake = capture::Supervisor::Wake;
  const auto start = capture::Supervisor::Clock::now();
  std::vector<pollfd> endings = {{.fd = session.failed_fd(), .events = POLLIN}};
  // A workload's events end before it does where its threads are not followed.
  if (target.kind == capture::Target::Kind::tasks) endings.push_back({.fd = session.ended_fd(), .events = POLLIN});
  bool is_sampling = false;
  for (const std::chrono::milliseconds time : switch_times) {
    if (supervisor.wait(workload, start + time, endings) != Wake::deadline) return {};
    is_sampling = !is_sampling;
    SONDE_TRY(session.set_sampling(is_sampling));
  }
  supervisor.wait(workload, std::nullopt, endings);
  return {};
}

class Recording {
 public:
  Recording(const RecordOptions& options, const capture::Target& target, Context& context)
      : options_(options), target_(target), context_(context) {}

  Result<Exit> run(std::span<const std::string> command) {
    SONDE_TRY(start(command));
    const Result<> sampled =
        sample_until_stopped(*session_, *supervisor_, workload_.get(), target_, options_.switch_times);
    const Exit exit = exit_of_recording(command);
    context_.notes.status({});
    // The records come first: the workload may take its time to end.
    SONDE_TRY(session_->stop());
    if (workload_) workload_->terminate();
    SONDE_TRY(pipeline_->close());
    pipeline_->summarize(*file_);
    return sampled.map([exit] { return exit; });
  }

 private:
  Result<> start(std::span<const std::string> command) {
    // Opening a FIFO waits for its reader, so that comes while Ctrl-C still ends us at once.
    file_.emplace(SONDE_TRY(perfdata::OutputFile::create(perfdata::output_path_or_default(options_.output))));
    supervisor_ = SONDE_TRY(capture::Supervisor::start());
    if (!command.empty()) {
      capture::WorkloadOptions settings{.output_to_stderr = is_standard_output(*file_)};
      if (options_.jit) settings.environment = capture::jit_environment();
      workload_ = SONDE_TRY(capture::Workload::start_held(command, *supervisor_, settings));
    }
    session_ = SONDE_TRY(capture::Session::open(context_.kernel, options_.session, target_,
                                                workload_ ? workload_->pid() : 0, context_.notes));
    pipeline_ = SONDE_TRY(RecordPipeline::start(*session_, *file_, options_, context_));
    SONDE_TRY(session_->start(pipeline_->entrance()));
    if (workload_) {
      SONDE_TRY(workload_->release());
    } else {
      context_.notes.status("recording; press Ctrl-C to stop");
    }
    // Not before: a mistyped event or command must not cost the previous recording its name.
    return file_->commit();
  }

  Exit exit_of_recording(std::span<const std::string> command) {
    if (const int signal = supervisor_->stop_signal()) return {128 + signal, signal};
    if (!workload_ || !workload_->has_ended()) return {};
    if (const int signal = workload_->fatal_signal()) {
      context_.notes.note(fmt::format("'{}' was ended by a signal: {}", command.front(), ::strsignal(signal)));
    }
    return {workload_->exit_status()};
  }

  const RecordOptions& options_;
  const capture::Target& target_;
  Context& context_;
  // Each uses those before it.
  std::unique_ptr<capture::Supervisor> supervisor_;
  std::unique_ptr<capture::Workload> workload_;
  std::optional<perfdata::OutputFile> file_;
  std::unique_ptr<RecordPipeline> pipeline_;
  std::unique_ptr<capture::Session> session_;
};

}  // namespace

Result<Exit> RecordCommand::run(std::span<const std::string> command, Context& context) {
  if (!options_.target.tids.empty() && !options_.target.no_inherit) options_.target.no_inherit = true;
  if (options_.jit && command.empty()) {
    return fail_usage("--jit needs a command", "a runtime reads its switches when it starts",
                      "leave it out: the map of a runtime that was started with its switches is found anyway");
  }
  // A dry run without a target is planned as for a command, which needs no privilege.
  const capture::Target target = SONDE_TRY(
      capture::resolve_target(context.kernel, options_.target, !command.empty() || options_.dry_run, context.notes));
  SONDE_TRY(settle_record_options(options_, target, context.kernel));
  if (options_.dry_run) return rehearse_recording(options_, target, context);
  return Recording(options_, target, context).run(command);
}

extern const CommandInfo record_command{"record", "[--] [COMMAND...]",
                                        "Sample a command, running processes or the whole machine into a file",
                                        make_command<RecordCommand>, cli::Operands::end_the_options};

}  // namespace sonde::commands
