#include "capture/recorder.h"

#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fmt/format.h>

#include "base/text.h"
#include "capture/control_channel.h"

namespace sonde::capture {
namespace {

bool is_standard_output(const perfdata::OutputFile& file) {
  struct stat ours{}, standard{};
  return file.is_pipe() && ::fstat(file.fd(), &ours) == 0 && ::fstat(STDOUT_FILENO, &standard) == 0 &&
         ours.st_dev == standard.st_dev && ours.st_ino == standard.st_ino;
}

// Takes SIGUSR2 over for good. Call it after the workload's process has been made, and before any thread.
// Blocked, it is still queued while it is ignored, and once the mask is put back it can do no harm.
Result<UniqueFd> take_switch_signal() {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGUSR2);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGUSR2, SIG_IGN);
  UniqueFd fd(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd) return fail_errno("cannot watch for signals", errno);
  return fd;
}

Result<> prepare_recording(RecordOptions& options, LiveRun& run) {
  options.is_recorded = true;
  options.needs_order = options.files.switching.is_on || options.files.overwrite;
  options.target.keep_to_named_threads();
  options.session.starts_paused = !options.switch_times.empty() || options.waits_for_control;
  options.session.sampling.separate_tracking |= !options.control.empty();
  options.session.sampling.context_switches |= options.latency;
  SONDE_TRY(run.prepare());
  if (options.needs_order && (options.session.sampling.without_fields & perfdata::sample_field::time))
    return fail_usage("cannot use --no-timestamp",
                      "--switch-output, --overwrite and --off-cpu need the samples' times");
  if (options.latency && run.target().kind == Target::Kind::cpus)
    return fail_usage("--latency needs a command, -p, -t or -u", "it measures how parallel one program is");
  return {};
}

// Its thread waits for the end, and meanwhile acts on -D, --control and SIGUSR2.
class Recorder {
 public:
  Recorder(RecordOptions& options, const Host& host, std::span<const std::string> command, Output& err)
      : options_(options), err_(err), run_(options, host, command) {}

  Result<Exit> run();

 private:
  using Clock = Supervisor::Clock;

  Result<> start();
  Result<Exit> record();
  Result<> steer();
  bool takes_snapshots() const { return options_.session.snapshots != SessionOptions::Snapshots::none; }
  void take_switch_signals();
  Result<> obey_control();
  Result<> obey(std::string_view command);
  Result<> switch_event(std::string_view name, bool on);

  RecordOptions& options_;
  Output& err_;
  std::optional<ControlChannel> control_;
  UniqueFd switch_signal_;
  int pipe_fd_ = -1;  // Of the recording.
  bool is_stopped_ = false;
  bool owes_acknowledgement_ = false;
  std::optional<FileSeries> files_;
  LiveRun run_;
};

// A signal to stop is obeyed however late it comes, and also after a failure.
Result<Exit> Recorder::run() {
  Result<Exit> exit = start().and_then([this] { return record(); });
  Supervisor* supervisor = run_.supervisor();
  if (!supervisor) return exit;
  supervisor->wait(nullptr, Clock::now());
  if (supervisor->stop_signal() == 0) return exit;
  if (!exit) run_.notes().error(exit.error());
  return Exit::by_signal(supervisor->stop_signal());
}

Result<> Recorder::start() {
  SONDE_TRY(prepare_recording(options_, run_));
  if (!options_.control.empty()) control_ = SONDE_TRY(ControlChannel::open(options_.control));
  // Opening a FIFO waits for its reader, so that comes while Ctrl-C still ends us at once.
  perfdata::OutputFile file =
      SONDE_TRY(perfdata::OutputFile::create(perfdata::output_path_or_default(options_.output)));
  SONDE_TRY(run_.supervise({.output_to_stderr = is_standard_output(file)}));
  switch_signal_ = SONDE_TRY(take_switch_signal());
  if (file.is_pipe()) {
    pipe_fd_ = file.fd();
    file.give_up_on_stall_if([supervisor = run_.supervisor()] { return supervisor->is_asked_to_stop(); });
  }
  SONDE_TRY(run_.open());
  SONDE_TRY(files_.emplace(run_, options_.files, std::move(file)).start());
  SONDE_TRY(run_.start(*files_));
  if (!run_.workload()) run_.notes().status("recording; press Ctrl-C to stop");
  // Not before: a mistyped event or command must not cost the previous recording its name.
  SONDE_TRY(files_->commit());
  if (options_.started) options_.started();
  return {};
}

Result<Exit> Recorder::record() {
  const Result<> steered = steer();
  run_.notes().status({});
  // The records come first: the workload may take its time to end.
  SONDE_TRY(run_.stop());
  const Exit exit = run_.exit();
  if (run_.workload()) run_.workload()->terminate();
  SONDE_TRY(files_->close());
  return steered.map([exit] { return exit; });
}

Result<> Recorder::steer() {
  constexpr std::chrono::milliseconds switch_check_interval(5);
  const Clock::time_point start = Clock::now();
  for (size_t change = 0; !is_stopped_;) {
    std::array<pollfd, 4> watched{{{switch_signal_.get(), POLLIN},
                                   {control_ && !owes_acknowledgement_ ? control_->fd() : -1, POLLIN},
                                   {files_->full_fd(), POLLIN},
                                   {pipe_fd_, 0}}};
    const auto& [signal, command, full, closed_pipe] = watched;
    const Clock::time_point change_at =
        change < options_.switch_times.size() ? start + options_.switch_times[change] : Clock::time_point::max();
    const auto deadline = owes_acknowledgement_ ? std::min(change_at, Clock::now() + switch_check_interval) : change_at;
    if (!SONDE_TRY(run_.wait(watched, deadline)) || full.revents || closed_pipe.revents) break;
    if (signal.revents) take_switch_signals();
    if (command.revents) control_->receive();
    if (control_) SONDE_TRY(obey_control());
    if (Clock::now() < change_at) continue;
    SONDE_TRY(run_.set_sampling(change % 2 == 0));
    ++change;
  }
  return {};
}

void Recorder::take_switch_signals() {
  for (signalfd_siginfo info{}; ::read(switch_signal_.get(), &info, sizeof info) == sizeof info;) {
    if (options_.files.switching.is_on) {
      files_->request_switch();
    } else if (takes_snapshots()) {
      run_.session().ask_for_snapshot();
      run_.hurry();
    } else {
      run_.notes().warn({"ignoring SIGUSR2", {}, "with --switch-output it starts a new file"});
    }
  }
}

// A snapshot is acknowledged once its file is complete, and later commands wait for that.
Result<> Recorder::obey_control() {
  while (!is_stopped_ && !(owes_acknowledgement_ && files_->is_switching())) {
    if (std::exchange(owes_acknowledgement_, false)) control_->acknowledge();
    const std::optional<std::string> command = control_->next_command();
    if (!command) break;
    SONDE_TRY(obey(*command));
    if (!owes_acknowledgement_) control_->acknowledge();
  }
  return {};
}

Result<> Recorder::obey(std::string_view command) {
  std::string_view rest = command;
  const std::string_view verb = take_word(rest);
  const auto ignore = [&](std::string why) {
    run_.notes().warn({fmt::format("ignoring the control command '{}'", printable(command)), std::move(why)});
  };
  if (verb == "enable" || verb == "disable") {
    if (!trim(rest).empty()) return switch_event(trim(rest), verb == "enable");
    SONDE_TRY(run_.set_sampling(verb == "enable"));
    run_.notes().detail(fmt::format("events {}d", verb));
  } else if (verb == "stop") {
    is_stopped_ = true;
  } else if (verb == "snapshot" && options_.files.switching.is_on) {
    files_->request_switch();
    owes_acknowledgement_ = true;
  } else if (verb == "snapshot" && takes_snapshots()) {
    run_.session().ask_for_snapshot();
    run_.hurry();
  } else if (verb == "snapshot") {
    ignore("it needs --switch-output, or -S for a hardware trace");
  } else if (verb == "evlist") {
    for (const events::OpenedEvent& event : run_.session().opened().events) err_.line(printable(event.name));
    std::ignore = err_.flush();
  } else if (verb != "ping") {
    ignore("there are enable, disable, snapshot, evlist, ping and stop");
  }
  return {};
}

Result<> Recorder::switch_event(std::string_view name, bool on) {
  const std::string what = fmt::format("cannot {} '{}'", on ? "enable" : "disable", printable(name));
  bool is_found = false;
  for (const events::OpenedEvent& event : run_.session().opened().events) {
    if (event.is_tracking || !equals_ignoring_case(event.name, name)) continue;
    is_found = true;
    for (const events::Counter& counter : event.counters) {
      if (const auto done = run_.kernel().set_enabled(counter.fd.get(), on); !done)
        return fail_errno(what, done.error());
    }
  }
  if (!is_found) run_.notes().warn({what, "no such event is being recorded", "the command 'evlist' lists them"});
  return {};
}

}  // namespace

Result<Exit> record(RecordOptions& options, const Host& host, std::span<const std::string> command, Output& err) {
  return Recorder(options, host, command, err).run();
}

Result<events::OpenedEvents> rehearse_recording(RecordOptions& options, const Host& host,
                                                std::span<const std::string> command) {
  LiveRun run(options, host, command);
  SONDE_TRY(prepare_recording(options, run));
  SONDE_TRY(run.define_markers());
  return Session::rehearse(host.kernel, options.session, run.target(), host.notes);
}

}  // namespace sonde::capture
