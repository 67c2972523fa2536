#include "features/doctor/self_test.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <filesystem>
#include <thread>

#include <fmt/format.h>

#include "base/file.h"
#include "base/lines.h"
#include "capture/targets/supervisor.h"
#include "kernel/dynamic_events.h"
#include "kernel/loaded_bpf.h"

namespace sonde::features {
namespace {

// Reading a vmlinux's debug info on an emulated machine takes a good part of this.
constexpr std::chrono::minutes longest_check{5};

Verdict failed(std::string reason) { return {Verdict::Kind::failed, std::move(reason)}; }

Verdict judge(const Check& check, Trial& trial) {
  const Result<Verdict> verdict = check.run(trial);
  return verdict ? *verdict : failed(verdict.error().summary());
}

Result<std::string> make_scratch_folder() {
  const char* chosen = std::getenv("TMPDIR");
  const std::string parent = chosen && *chosen ? chosen : "/tmp";
  std::string folder = parent + "/sonde-test-XXXXXX";
  if (!::mkdtemp(folder.data()))
    return fail_errno("cannot make a directory in " + parent, errno, "set TMPDIR to another");
  return folder;
}

// The kernel lets go of a killed process's events a moment after its death, and until then their probes are busy.
Result<> remove_probes(kernel::Kernel& kernel, std::string_view mark) {
  const auto events = kernel::DynamicEvents::open(kernel);
  Result<> removed;
  for (int attempt = 0; events && attempt < 100; ++attempt) {
    removed = {};
    for (const auto kind : {kernel::DynamicKind::kprobe, kernel::DynamicKind::uprobe}) {
      for (const kernel::DynamicEvent& event : events->list(kind).value_or(std::vector<kernel::DynamicEvent>())) {
        if (event.name.find(mark) == std::string::npos) continue;
        if (Result<> one = events->remove(event); !one) removed = std::move(one);
      }
    }
    if (removed) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return removed;
}

class CheckRunner {
 public:
  CheckRunner(const SelfTestOptions& options, kernel::Kernel& kernel, const RunCommand& run,
              capture::Supervisor& supervisor, std::string program, Notes& notes)
      : options_(options),
        kernel_(kernel),
        run_(run),
        supervisor_(supervisor),
        program_(std::move(program)),
        notes_(notes),
        findings_(diagnose(kernel, kernel::real_loaded_bpf())) {}

  // `log` gets the commands that it ran, and their output.
  Result<Verdict> run(const Check& check, std::string& log) {
    for (const Topic need : check.needs) {
      const auto finding = std::ranges::find(findings_, need, &Finding::topic);
      if (finding == findings_.end() || !stands_in_the_way(*finding)) continue;
      return skipped(need == Topic::bpf_programs ? "BPF programs: " + finding->text : finding->text);
    }
    const std::string folder = SONDE_TRY(make_scratch_folder());
    // The folder's random letters keep it apart from the probes of any other run.
    const Trial::Setting setting{kernel_, run_, program_, folder, "selftest_" + folder.substr(folder.size() - 6)};
    Result<Verdict> verdict = run_logged(check, setting);
    log = read_file(folder + "/log").value_or("");
    if (const Result<> removed = remove_probes(kernel_, setting.probe_mark); !removed) notes_.warn(removed.error());
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
    return verdict;
  }

  int stop_signal() {
    supervisor_.wait(nullptr, capture::Supervisor::Clock::now());
    return stop_signal_ ? stop_signal_ : supervisor_.stop_signal();
  }

 private:
  static bool stands_in_the_way(const Finding& finding) {
    return finding.state == Finding::State::no ||
           (finding.state != Finding::State::ok && finding.topic == Topic::bpf_programs);
  }

  Result<Verdict> run_logged(const Check& check, const Trial::Setting& setting) {
    const UniqueFd file(::open((setting.folder + "/log").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
    if (!file) return fail_errno("cannot write in " + setting.folder, errno, "set TMPDIR to another directory");
    Output log(file.get());
    Trial trial(setting, log);
    if (options_.forks) return run_forked(check, trial, file);
    Verdict verdict = judge(check, trial);
    stop_signal_ = trial.stop_signal();
    return verdict;
  }

  // The child leads a process group, so that Ctrl-C reaches only us and one signal ends all that it started.
  Result<Verdict> run_forked(const Check& check, Trial& trial, const UniqueFd& log) {
    int ends[2];
    if (::pipe2(ends, O_CLOEXEC) != 0) return fail_errno("cannot start a check", errno);
    const UniqueFd from_child(ends[0]);
    UniqueFd to_parent(ends[1]);
    const pid_t child = ::fork();
    if (child < 0) return fail_errno("cannot start a check", errno, "run it in this process: -F");
    ::setpgid(child, child);
    if (child == 0) {
      supervisor_.restore_inheritance();
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      ::dup2(log.get(), STDOUT_FILENO);
      ::dup2(log.get(), STDERR_FILENO);
      const Verdict verdict = judge(check, trial);
      const std::string message = static_cast<char>(verdict.kind) + verdict.reason.substr(0, PIPE_BUF - 1);
      ::_exit(write_fully(to_parent.get(), as_bytes(message)) ? 0 : 1);
    }
    to_parent.reset();

    pollfd answer{.fd = from_child.get(), .events = POLLIN};
    const auto wake = supervisor_.wait(nullptr, capture::Supervisor::Clock::now() + longest_check, {&answer, 1});
    ::kill(-child, SIGKILL);
    int status = 0;
    ::waitpid(child, &status, 0);
    if (wake != capture::Supervisor::Wake::descriptor)
      return failed(fmt::format("it did not end in {} minutes", longest_check.count()));
    std::string message(PIPE_BUF, '\0');
    message.resize(std::max<ssize_t>(0, ::read(from_child.get(), message.data(), message.size())));
    if (!message.empty()) return Verdict{static_cast<Verdict::Kind>(message[0]), message.substr(1)};
    return failed(WIFSIGNALED(status) ? fmt::format("it crashed: {}", ::strsignal(WTERMSIG(status)))
                                      : "it ended without an answer");
  }

  const SelfTestOptions& options_;
  kernel::Kernel& kernel_;
  const RunCommand& run_;
  capture::Supervisor& supervisor_;
  std::string program_;
  Notes& notes_;
  std::vector<Finding> findings_;
  int stop_signal_ = 0;  // One that a command in this process has taken.
};

void print_verdict(Output& out, const Verdict& verdict) {
  if (verdict.kind == Verdict::Kind::ok) return out.line("Ok");
  if (verdict.kind == Verdict::Kind::skip) return out.print("Skip ({})\n", printable(verdict.reason));
  out.line("FAILED!");
  for (LineReader lines(verdict.reason); const auto line = lines.next();) out.print("      {}\n", printable(*line));
}

}  // namespace

Result<std::vector<NumberedCheck>> choose_checks(const Words& words) {
  std::vector<NumberedCheck> all;
  for (const auto& checks : {sampling_checks(), tracing_checks()}) {
    for (const Check& check : checks) all.push_back({all.size() + 1, check});
  }
  const auto matches = [](const NumberedCheck& one, const std::string& word) {
    const auto number = parse_unsigned(trim(word));
    return number ? *number == one.number
                  : lower_case(one.check.name).find(lower_case(trim(word))) != std::string::npos;
  };
  for (const std::string& word : words) {
    if (std::ranges::any_of(all, [&](const NumberedCheck& one) { return matches(one, word); })) continue;
    return fail_usage(fmt::format("no check is numbered or named '{}'", printable(word)), {},
                      "'sonde test list' lists them");
  }
  std::erase_if(all, [&](const NumberedCheck& one) {
    return !words.empty() && std::ranges::none_of(words, [&](const std::string& word) { return matches(one, word); });
  });
  return all;
}

void list_checks(Output& out, std::span<const NumberedCheck> checks) {
  for (const auto& [number, check] : checks) out.print("{:3}: {}\n", number, check.name);
}

Result<SelfTestOutcome> run_checks(std::span<const NumberedCheck> checks, const SelfTestOptions& options,
                                   kernel::Kernel& kernel, const RunCommand& run, Output& out, Notes& notes) {
  auto program = kernel.read_link("/proc/self/exe");
  if (!program) return fail_errno("cannot find sonde's own file", program.error(), "mount /proc");
  // The user's settings would change the answers, and a check must not start a download.
  ::setenv("PERF_CONFIG", "/dev/null", 1);
  ::unsetenv("DEBUGINFOD_URLS");
  const std::unique_ptr<capture::Supervisor> supervisor = SONDE_TRY(capture::Supervisor::start());
  CheckRunner runner(options, kernel, run, *supervisor, *std::move(program), notes);

  SelfTestOutcome outcome;
  for (const auto& [number, check] : checks) {
    for (unsigned turn = 0; turn < options.runs; ++turn) {
      out.print("{:3}: {:<52}: ", number, check.name);
      if (!out.flush()) return outcome;
      std::string log;
      const bool is_left_out = std::ranges::count(options.left_out, number) > 0;
      const Result<Verdict> verdict = is_left_out ? skipped("left out with -s") : runner.run(check, log);
      outcome.stop_signal = runner.stop_signal();
      if (outcome.stop_signal || !verdict) {
        out.line("interrupted");
        return verdict.map([&](const Verdict&) { return outcome; });
      }
      print_verdict(out, *verdict);
      if (options.verbose) out.write(log);
      outcome.failures += verdict->kind == Verdict::Kind::failed;
    }
  }
  return outcome;
}

}  // namespace sonde::features
