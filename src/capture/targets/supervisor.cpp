#include "capture/targets/supervisor.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <vector>

#include <fmt/format.h>

#include "capture/targets/workload.h"

namespace sonde::capture {
namespace {

sigset_t supervised_signals() {
  sigset_t signals;
  ::sigemptyset(&signals);
  // SIGINT counts even where it is ignored: a script's background jobs start so, and scripts stop them with it.
  for (const int signal : {SIGINT, SIGTERM, SIGCHLD, SIGPIPE, SIGXFSZ}) ::sigaddset(&signals, signal);
  struct sigaction hangup{};
  ::sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) ::sigaddset(&signals, SIGHUP);  // Unless under nohup.
  return signals;
}

Supervisor::Sender sender_of(const signalfd_siginfo& info) {
  using enum Supervisor::Sender;
  if (info.ssi_signo == SIGINT && info.ssi_code == SI_KERNEL) return terminal;
  // Under --foreground it makes no group, and signals its child alone.
  const bool leads_group = static_cast<pid_t>(info.ssi_pid) == ::getpgrp();
  return leads_group && read_file(fmt::format("/proc/{}/comm", info.ssi_pid)).value_or("") == "timeout\n" ? timeout
                                                                                                          : other;
}

timespec time_until(Supervisor::Clock::time_point deadline) {
  const int64_t left = std::max<int64_t>(0, std::chrono::nanoseconds(deadline - Supervisor::Clock::now()).count());
  return {.tv_sec = left / 1'000'000'000, .tv_nsec = left % 1'000'000'000};
}

}  // namespace

Result<std::unique_ptr<Supervisor>> Supervisor::start() {
  const sigset_t signals = supervised_signals();
  UniqueFd fd(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd) return fail_errno("cannot watch for signals", errno);

  std::unique_ptr<Supervisor> supervisor(new Supervisor);
  supervisor->signals_ = std::move(fd);
  ::getrlimit(RLIMIT_NOFILE, &supervisor->inherited_files_);
  ::getrlimit(RLIMIT_MEMLOCK, &supervisor->inherited_locked_memory_);
  ::pthread_sigmask(SIG_BLOCK, &signals, &supervisor->inherited_mask_);
  // Where SIGCHLD is ignored, the kernel discards a child's exit status.
  struct sigaction keep_status{};
  keep_status.sa_handler = SIG_DFL;
  keep_status.sa_flags = SA_NOCLDSTOP;
  ::sigaction(SIGCHLD, &keep_status, &supervisor->inherited_child_action_);
  return supervisor;
}

Supervisor::~Supervisor() {
  take_signals();
  restore_inheritance();
}

void Supervisor::restore_inheritance() const {
  ::setrlimit(RLIMIT_NOFILE, &inherited_files_);
  ::setrlimit(RLIMIT_MEMLOCK, &inherited_locked_memory_);
  ::sigaction(SIGCHLD, &inherited_child_action_, nullptr);
  ::pthread_sigmask(SIG_SETMASK, &inherited_mask_, nullptr);
}

bool Supervisor::is_asked_to_stop() const {
  sigset_t pending;
  ::sigpending(&pending);
  return ::sigismember(&pending, SIGINT) || ::sigismember(&pending, SIGTERM) || ::sigismember(&pending, SIGHUP) ||
         stop_signal_ != 0;
}

// True if a stop signal was among them.
bool Supervisor::take_signals() {
  bool stopped = false;
  for (signalfd_siginfo info{}; ::read(signals_.get(), &info, sizeof info) == sizeof info;) {
    if (info.ssi_signo != SIGINT && info.ssi_signo != SIGTERM && info.ssi_signo != SIGHUP) continue;
    if (!stop_signal_) stop_signal_ = static_cast<int>(info.ssi_signo);
    sender_ = sender_of(info);
    stopped = true;
  }
  return stopped;
}

Supervisor::Wake Supervisor::wait(Workload* workload, std::optional<Clock::time_point> deadline,
                                  std::span<pollfd> watched) {
  std::vector<pollfd> all(watched.begin(), watched.end());
  all.push_back({.fd = signals_.get(), .events = POLLIN});
  for (bool readable = false;;) {
    // Ctrl-C reaches the workload too, and must not be taken for an ending of its own.
    if (take_signals()) return Wake::stop_signal;
    if (workload && workload->has_ended()) return take_signals() ? Wake::stop_signal : Wake::workload_ended;
    if (readable) return Wake::descriptor;

    const timespec timeout = deadline ? time_until(*deadline) : timespec{};
    if (::ppoll(all.data(), all.size(), deadline ? &timeout : nullptr, nullptr) == 0) return Wake::deadline;
    for (size_t i = 0; i < watched.size(); ++i) {
      watched[i].revents = all[i].revents;
      readable |= all[i].revents != 0;
    }
  }
}

}  // namespace sonde::capture
