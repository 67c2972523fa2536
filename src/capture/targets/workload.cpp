#include "capture/targets/workload.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <vector>

#include <fmt/format.h>

#include "base/lines.h"
#include "base/text.h"

namespace sonde::capture {
namespace {

constexpr int not_run_status = 127;
// `timeout` and service managers signal us and then our group, so one request to stop can arrive several times.
constexpr std::chrono::milliseconds one_stop_lasts(500);

std::vector<std::string> environment_with(const std::map<std::string, std::string>& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry; ++entry) {
    std::string_view rest = *entry;
    if (!changes.contains(std::string(take_until(rest, '=')))) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : changes) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> c_strings(std::span<const std::string> strings) {
  std::vector<char*> pointers;
  for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// The parent may have threads, so nothing here allocates.
[[noreturn]] void exec_when_released(int gate, char* const* words, char* const* environment) {
  char go = 0;
  if (TEMP_FAILURE_RETRY(::read(gate, &go, 1)) == 1) {
    ::execvpe(words[0], words, environment);
    const int error = errno;
    ::send(gate, &error, sizeof error, MSG_NOSIGNAL);
  }
  ::_exit(not_run_status);
}

// As descriptors, since a pid may go to another process.
std::vector<UniqueFd> hold_descendants(int pid) {
  std::vector<UniqueFd> held;
  for (std::vector<uint64_t> parents = {static_cast<uint64_t>(pid)}; !parents.empty();) {
    std::error_code gone;
    std::filesystem::directory_iterator thread(fmt::format("/proc/{}/task", parents.back()), gone);
    parents.pop_back();
    for (; thread != std::filesystem::directory_iterator(); thread.increment(gone)) {
      const std::string children = read_file(thread->path() / "children").value_or("");
      for (const std::string_view word : split_list(children, ' ')) {
        parents.push_back(parse_unsigned(word).value_or(0));
        held.emplace_back(static_cast<int>(::syscall(SYS_pidfd_open, parents.back(), 0)));
      }
    }
  }
  return held;
}

// `field` is SigIgn or SigCgt.
bool has_signal_in(int pid, std::string_view field, int signal) {
  const std::string status = read_file(fmt::format("/proc/{}/status", pid)).value_or("");
  for (LineReader lines(status); auto line = lines.next();) {
    if (take_until(*line, ':') == field) return parse_hex(trim(*line)).value_or(0) >> (signal - 1) & 1;
  }
  return false;
}

Failure cannot_run(const std::string& program, int error) {
  const std::string what = fmt::format("cannot run '{}'", program);
  const bool exists = ::access(program.c_str(), F_OK) == 0;
  if (error == ENOENT && program.find('/') == std::string::npos) {
    return fail(what, "there is no such command in PATH",
                exists ? fmt::format("for the file in this directory, write ./{}", program) : "");
  }
  if (error == ENOENT && exists) {
    return fail(what, "the interpreter that it names does not exist",
                "check a script's first line, also for a Windows line ending");
  }
  return fail_errno(what, error, error == EACCES ? "check that it is a program, and has the execute permission" : "");
}

}  // namespace

Result<std::unique_ptr<Workload>> Workload::start_held(std::span<const std::string> command, Supervisor& supervisor,
                                                       const WorkloadOptions& options) {
  const std::string what = fmt::format("cannot start '{}'", command.front());
  const std::vector<std::string> environment = environment_with(options.environment);
  const std::vector<char*> words = c_strings(command), entries = c_strings(environment);
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return fail_errno(what, errno);
  UniqueFd ours(ends[0]);
  const UniqueFd theirs(ends[1]);

  const int pid = ::fork();
  if (pid < 0) return fail_errno(what, errno);
  if (pid == 0) {
    ours.reset();
    if (options.output_to_stderr) ::dup2(STDERR_FILENO, STDOUT_FILENO);
    supervisor.restore_inheritance();
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);  // In case we are killed outright.
    exec_when_released(theirs.get(), words.data(), entries.data());
  }
  std::unique_ptr<Workload> workload(new Workload(supervisor, command.front()));
  workload->pid_ = pid;
  workload->gate_ = std::move(ours);
  return workload;
}

Result<> Workload::release() {
  const UniqueFd gate = std::move(gate_);
  ::send(gate.get(), "", 1, MSG_NOSIGNAL);
  int error = 0;
  if (TEMP_FAILURE_RETRY(::read(gate.get(), &error, sizeof error)) == sizeof error) return cannot_run(program_, error);
  return {};
}

bool Workload::has_ended() {
  // Under --pause, any wait would also take the stops that are meant for the tracer.
  siginfo_t change{};
  if (wait_status_ || ::waitid(P_PID, pid_, &change, WEXITED | WNOHANG | WNOWAIT) != 0) return wait_status_.has_value();
  const bool is_end = change.si_pid == pid_ && change.si_code != CLD_TRAPPED && change.si_code != CLD_STOPPED;
  if (int status = 0; is_end && ::wait4(pid_, &status, WNOHANG, &usage_) == pid_) wait_status_ = status;
  return wait_status_.has_value();
}

Supervisor::Wake Workload::wait_past_repeats(std::optional<Supervisor::Clock::time_point> deadline) {
  while (true) {
    const Supervisor::Wake wake = supervisor_.wait(this, deadline);
    const bool is_repeat =
        supervisor_.sender() != Supervisor::Sender::terminal && Supervisor::Clock::now() < repeats_until_;
    if (wake != Supervisor::Wake::stop_signal || !is_repeat) return wake;
  }
}

// A signal of ours could break off the clean-up that the first has started.
Supervisor::Wake Workload::let_it_handle_stop_signal() {
  using enum Supervisor::Wake;
  const int signal = supervisor_.stop_signal();
  const bool surely_got_it = supervisor_.sender() != Supervisor::Sender::other;
  if (signal == 0 || ::getpgid(pid_) != ::getpgrp() || has_signal_in(pid_, "SigIgn", signal) ||
      !(surely_got_it || has_signal_in(pid_, "SigCgt", signal))) {
    return deadline;
  }
  const Supervisor::Wake wake = wait_past_repeats(Supervisor::Clock::now() + std::chrono::seconds(1));
  if (wake != deadline || !surely_got_it) return wake;
  if (supervisor_.sender() == Supervisor::Sender::terminal)
    Output(STDERR_FILENO).print("sonde: waiting for '{}' to end; press Ctrl-C again to end it\n", printable(program_));
  return wait_past_repeats();
}

void Workload::terminate() {
  if (has_ended()) return;
  repeats_until_ = Supervisor::Clock::now() + one_stop_lasts;
  const std::vector<UniqueFd> descendants = hold_descendants(pid_);
  int signal = gate_ ? SIGKILL : SIGTERM;
  ::kill(pid_, SIGCONT);  // A stopped process would never see a signal.
  const bool is_repeated = !gate_ && let_it_handle_stop_signal() == Supervisor::Wake::stop_signal;
  if (has_ended()) return;
  ::kill(pid_, signal);
  // After a second Ctrl-C, SIGTERM has yet to be tried.
  if ((is_repeated && supervisor_.sender() != Supervisor::Sender::terminal) ||
      wait_past_repeats() == Supervisor::Wake::stop_signal) {
    signal = SIGKILL;
    if (!has_ended()) ::kill(pid_, signal);
    supervisor_.wait(this, Supervisor::Clock::now() + std::chrono::seconds(1));  // It may be stuck in the kernel.
  }
  for (const UniqueFd& process : descendants) ::syscall(SYS_pidfd_send_signal, process.get(), signal, nullptr, 0);
}

int Workload::fatal_signal() const { return wait_status_ && WIFSIGNALED(*wait_status_) ? WTERMSIG(*wait_status_) : 0; }

int Workload::exit_status() const {
  return fatal_signal() ? 128 + fatal_signal() : WEXITSTATUS(wait_status_.value_or(0));
}

void Workload::note_fatal_signal(Notes& notes) const {
  if (const int signal = fatal_signal())
    notes.note(fmt::format("'{}' was ended by a signal: {}", program_, ::strsignal(signal)));
}

}  // namespace sonde::capture
