#include "command/recording/steering.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <fmt/format.h>

#include "base/text.h"
#include "kernel/machine.h"

namespace sonde::command {
namespace {

class RecordSteering : private RunningRecord {
 public:
  RecordSteering(const RunningRecord& record, Context& context) : RunningRecord(record), context_(context) {}

  Result<> run();

 private:
  Result<> set_sampling(bool on);
  Result<> obey_control();
  Result<> obey(std::string_view command);
  Result<> switch_event(std::string_view name, bool on);
  void take_switch_signals();
  Result<> check_cpus();

  Context& context_;
  bool is_stopped_ = false;
  bool owes_acknowledgement_ = false;
};

Result<> RecordSteering::run() {
  using Supervisor = capture::Supervisor;
  constexpr std::chrono::milliseconds cpu_check_interval(500), switch_check_interval(5);
  constexpr size_t switch_signal = 0, control_command = 1, first_ending = 2;  // Places in `watched`.
  const auto start = Supervisor::Clock::now();
  // A workload's events end before it does where its threads are not followed.
  const int ended_fd = session.target().kind == capture::Target::Kind::tasks ? session.ended_fd() : -1;
  for (size_t change = 0; !is_stopped_;) {
    std::array<pollfd, 6> watched{{{switch_signal_fd, POLLIN},
                                   {control && !owes_acknowledgement_ ? control->fd() : -1, POLLIN},
                                   {session.failed_fd(), POLLIN},
                                   {ended_fd, POLLIN},
                                   {pipeline.full_fd(), POLLIN},
                                   {pipe_fd, 0}}};
    auto deadline = Supervisor::Clock::now() + (owes_acknowledgement_ ? switch_check_interval : cpu_check_interval);
    if (change < options.switch_times.size()) deadline = std::min(deadline, start + options.switch_times[change]);
    const Supervisor::Wake wake = supervisor.wait(workload, deadline, watched);
    if (wake == Supervisor::Wake::stop_signal || wake == Supervisor::Wake::workload_ended) break;
    if (std::ranges::any_of(std::span(watched).subspan(first_ending), &pollfd::revents)) break;
    if (wake == Supervisor::Wake::deadline) SONDE_TRY(check_cpus());
    if (watched[switch_signal].revents) take_switch_signals();
    if (watched[control_command].revents) control->receive();
    if (control) SONDE_TRY(obey_control());
    if (change < options.switch_times.size() && Supervisor::Clock::now() >= start + options.switch_times[change]) {
      SONDE_TRY(set_sampling(change % 2 == 0));
      ++change;
    }
  }
  return {};
}

Result<> RecordSteering::set_sampling(bool on) {
  pipeline.set_sampling(on);
  return session.set_sampling(on);
}

void RecordSteering::take_switch_signals() {
  for (signalfd_siginfo info{}; ::read(switch_signal_fd, &info, sizeof info) == sizeof info;) {
    if (options.switching.is_on) {
      pipeline.request_switch();
    } else {
      context_.notes.warn({"ignoring SIGUSR2", {}, "with --switch-output it starts a new file"});
    }
  }
}

// A snapshot is acknowledged once its file is complete, and later commands wait for that.
Result<> RecordSteering::obey_control() {
  while (!is_stopped_ && !(owes_acknowledgement_ && pipeline.is_switching())) {
    if (std::exchange(owes_acknowledgement_, false)) control->acknowledge();
    const std::optional<std::string> command = control->next_command();
    if (!command) break;
    SONDE_TRY(obey(*command));
    if (!owes_acknowledgement_) control->acknowledge();
  }
  return {};
}

Result<> RecordSteering::obey(std::string_view command) {
  std::string_view rest = command;
  const std::string_view verb = take_word(rest);
  const auto ignore = [&](std::string why) {
    context_.notes.warn({fmt::format("ignoring the control command '{}'", printable(command)), std::move(why)});
  };
  if (verb == "enable" || verb == "disable") {
    if (!trim(rest).empty()) return switch_event(trim(rest), verb == "enable");
    SONDE_TRY(set_sampling(verb == "enable"));
    context_.notes.detail(fmt::format("events {}d", verb));
  } else if (verb == "stop") {
    is_stopped_ = true;
  } else if (verb == "snapshot" && options.switching.is_on) {
    pipeline.request_switch();
    owes_acknowledgement_ = true;
  } else if (verb == "snapshot") {
    ignore("it starts a new file, which needs --switch-output");
  } else if (verb == "evlist") {
    for (const events::OpenedEvent& event : session.opened().events) context_.err.line(printable(event.name));
    std::ignore = context_.err.flush();
  } else if (verb != "ping") {
    ignore("there are enable, disable, snapshot, evlist, ping and stop");
  }
  return {};
}

Result<> RecordSteering::switch_event(std::string_view name, bool on) {
  const std::string what = fmt::format("cannot {} '{}'", on ? "enable" : "disable", printable(name));
  bool is_found = false;
  for (const events::OpenedEvent& event : session.opened().events) {
    if (event.is_tracking || !equals_ignoring_case(event.name, name)) continue;
    is_found = true;
    for (const events::Counter& counter : event.counters) {
      if (const auto done = context_.kernel.set_enabled(counter.fd.get(), on); !done)
        return fail_errno(what, done.error());
    }
  }
  if (!is_found) context_.notes.warn({what, "no such event is being recorded", "the command 'evlist' lists them"});
  return {};
}

// A thread's events outlast a CPU's absence, but there are none for a CPU that was not there at the start.
Result<> RecordSteering::check_cpus() {
  const capture::Target& target = session.target();
  if (target.kind == capture::Target::Kind::cpus) return session.follow_hotplug();
  for (const int cpu : kernel::online_cpus(context_.kernel)) {
    if (options.session.per_thread || std::ranges::binary_search(target.cpus, cpu)) continue;
    context_.notes.warn({fmt::format("CPU {} came online", cpu), "what runs there is not sampled",
                         "start the recording again to include it, or use -a"});
  }
  return {};
}

}  // namespace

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

Result<> steer_record(const RunningRecord& record, Context& context) { return RecordSteering(record, context).run(); }

}  // namespace sonde::command
