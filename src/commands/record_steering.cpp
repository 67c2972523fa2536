#include "commands/record_steering.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <fmt/format.h>

#include "base/text.h"
#include "kernel/machine.h"

namespace sonde::commands {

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

Result<> RecordSteering::run() {
  using Supervisor = capture::Supervisor;
  constexpr std::chrono::milliseconds cpu_check_interval(500), switch_check_interval(5);
  const auto start = Supervisor::Clock::now();
  // A workload's events end before it does where its threads are not followed.
  const int ended_fd = session.target().kind == capture::Target::Kind::tasks ? session.ended_fd() : -1;
  for (size_t change = 0; !is_stopped;) {
    std::array<pollfd, 6> watched{{{switch_signal_fd, POLLIN},
                                   {control && !owes_acknowledgement ? control->fd() : -1, POLLIN},
                                   {session.failed_fd(), POLLIN},
                                   {ended_fd, POLLIN},
                                   {pipeline.full_fd(), POLLIN},
                                   {pipe_fd, 0}}};
    auto deadline = Supervisor::Clock::now() + (owes_acknowledgement ? switch_check_interval : cpu_check_interval);
    if (change < options.switch_times.size()) deadline = std::min(deadline, start + options.switch_times[change]);
    const Supervisor::Wake wake = supervisor.wait(workload, deadline, watched);
    check_cpus();
    if (wake == Supervisor::Wake::stop_signal || wake == Supervisor::Wake::workload_ended) break;
    if (std::ranges::any_of(std::span(watched).subspan(2), &pollfd::revents)) break;
    if (watched[0].revents) take_switch_signals();
    if (watched[1].revents) control->receive();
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
      context.notes.warn({"ignoring SIGUSR2", {}, "with --switch-output it starts a new file"});
    }
  }
}

// A snapshot is acknowledged once its file is complete, and later commands wait for that.
Result<> RecordSteering::obey_control() {
  while (!is_stopped && !(owes_acknowledgement && pipeline.is_switching())) {
    if (std::exchange(owes_acknowledgement, false)) control->acknowledge();
    const std::optional<std::string> command = control->next_command();
    if (!command) break;
    SONDE_TRY(obey(*command));
    if (!owes_acknowledgement) control->acknowledge();
  }
  return {};
}

Result<> RecordSteering::obey(std::string_view command) {
  std::string_view rest = command;
  const std::string_view verb = take_word(rest);
  const auto ignore = [&](std::string why) {
    context.notes.warn({fmt::format("ignoring the control command '{}'", printable(command)), std::move(why)});
  };
  if (verb == "enable" || verb == "disable") {
    if (!trim(rest).empty()) return switch_event(trim(rest), verb == "enable");
    SONDE_TRY(set_sampling(verb == "enable"));
    context.notes.detail(fmt::format("events {}d", verb));
  } else if (verb == "stop") {
    is_stopped = true;
  } else if (verb == "snapshot" && options.switching.is_on) {
    pipeline.request_switch();
    owes_acknowledgement = true;
  } else if (verb == "snapshot") {
    ignore("it starts a new file, which needs --switch-output");
  } else if (verb == "evlist") {
    for (const events::OpenedEvent& event : session.opened().events) context.err.line(printable(event.name));
    std::ignore = context.err.flush();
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
      if (const auto done = context.kernel.set_enabled(counter.fd.get(), on); !done)
        return fail_errno(what, done.error());
    }
  }
  if (!is_found) context.notes.warn({what, "no such event is being recorded", "the command 'evlist' lists them"});
  return {};
}

// An event that is bound to a whole CPU is gone for good once that CPU has been offline.
void RecordSteering::check_cpus() {
  std::vector<int> now = kernel::online_cpus(context.kernel);
  const capture::Target& target = session.target();
  if (now.empty() || options.session.per_thread) return;
  for (const int cpu : target.cpus) {
    if (target.kind != capture::Target::Kind::cpus || std::ranges::binary_search(now, cpu)) continue;
    context.notes.warn({fmt::format("CPU {} went offline", cpu), "it is not sampled any more, even if it comes back",
                        "start the recording again to include it"});
  }
  for (const int cpu : now) {
    if (target.cpus_chosen || std::ranges::binary_search(target.cpus, cpu)) continue;
    context.notes.warn({fmt::format("CPU {} came online", cpu), "what runs there is not sampled",
                        "start the recording again to include it"});
  }
}

}  // namespace sonde::commands
