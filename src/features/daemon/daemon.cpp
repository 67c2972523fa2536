// `daemon`: recordings that run in the background, from a configuration file.
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include <fmt/format.h>

#include "base/text.h"
#include "cli/config.h"
#include "command/command.h"
#include "features/daemon/session_keeper.h"

namespace sonde::features {
namespace {

class DaemonCommand : public Command {
 public:
  cli::OptionTable options() final {
    return cli::OptionTable{
               {0, "config=FILE", &config_path, "Take the sessions from this file instead of ~/.perfconfig"},
               {0, "base=DIR", &base_, "Keep the sessions here, whatever daemon.base says"}} +
           own_options();
  }

  Result<Exit> run(std::span<const std::string>, Context& context) final {
    if (config_path.empty() && !context.config_paths.empty()) config_path = context.config_paths.back();
    if (config_path.empty() && base_.empty()) return fail_usage("there is no configuration", {}, "add --config FILE");
    std::error_code error;
    config_path = std::filesystem::weakly_canonical(std::filesystem::absolute(config_path, error), error);
    if (base_.empty()) base_ = SONDE_TRY(DaemonConfig::read(config_path, context.notes)).base;
    if (base_.empty()) {
      return fail_usage("the daemon has no directory", config_path + " does not set daemon.base",
                        "set it, or add --base DIR");
    }
    return act(DaemonBase(std::filesystem::absolute(base_, error)), context);
  }

 protected:
  virtual cli::OptionTable own_options() { return {}; }
  virtual Result<Exit> act(const DaemonBase& base, Context& context) = 0;

  std::string config_path;

 private:
  std::string base_;
};

class DaemonList : public DaemonCommand {
  cli::OptionTable own_options() override {
    const auto separate = [this](std::string_view text) -> Result<> {
      separator_ = text.empty() ? "," : text;
      return {};
    };
    return {{'x', "field-separator=TEXT", cli::with_value(separate, cli::Action::Takes::attached_value),
             "Print one line for each, with this between the fields"}};
  }

  Result<Exit> act(const DaemonBase& base, Context& context) override {
    const std::vector<DaemonTask> tasks = SONDE_TRY(base.tasks());
    for (const DaemonTask& task : tasks) {
      const bool is_daemon = &task == tasks.data();
      const std::string folder = is_daemon ? base.folder() : base.session_folder(task.name);
      const std::vector<std::string_view> files = split_list(is_daemon ? "output,lock" : "output,control,ack");
      const int64_t minutes = (std::time(nullptr) - task.started) / 60;
      Output& out = context.out;
      if (!separator_.empty()) {
        out.print("{1}{0}{2}{0}{3}{4}{5}", separator_, task.pid, task.name, task.options, is_daemon ? "" : separator_,
                  folder);
        for (const std::string_view file : files) out.print("{}{}/{}", separator_, folder, file);
        out.print("{}{}\n", separator_, minutes);
        continue;
      }
      out.print("[{}:{}] {}\n", task.pid, task.name, is_daemon ? "base: " + folder : "sonde record " + task.options);
      if (context.notes.verbosity() <= 0) continue;
      if (!is_daemon) out.print("  base:    {}\n", folder);
      for (const std::string_view file : files) out.print("  {:<8} {}/{}\n", std::string(file) + ":", folder, file);
      out.print("  up:      {} minutes\n", minutes);
    }
    return {};
  }

  std::string separator_;
};

class DaemonStart : public DaemonCommand {
  cli::OptionTable own_options() override {
    return {{'f', "foreground", &stays_, "Do not go into the background, as a service manager wants it"}};
  }

  Result<Exit> act(const DaemonBase& base, Context& context) override {
    SONDE_TRY(DaemonConfig::read(config_path, context.notes));
    const UniqueFd claim = SONDE_TRY(base.claim());
    if (stays_) return keep_sessions(config_path, base, context.notes, [] {}).map([] { return Exit(); });

    const std::string log_path = base.path("output");
    const UniqueFd log(::open(log_path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600));
    std::array<int, 2> ends{};
    if (!log || ::pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("cannot write " + log_path, errno);
    const UniqueFd waiting(ends[0]);
    UniqueFd started(ends[1]);
    const int pid = ::fork();
    if (pid < 0) return fail_errno("cannot start the daemon", errno);
    if (pid > 0) {
      started.reset();
      if (read_to_end(waiting.get()).value_or("").empty())
        return fail("the daemon has ended at once", {}, "see " + log_path);
      return {};
    }
    ::setsid();
    ::dup2(UniqueFd(::open("/dev/null", O_RDONLY | O_CLOEXEC)).get(), STDIN_FILENO);
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(log.get(), fd);
    if (::chdir(base.folder().c_str()) != 0) return fail_errno("cannot enter " + base.folder(), errno);
    SONDE_TRY(keep_sessions(config_path, base, context.notes, [&] {
      std::ignore = write_fully(started.get(), as_bytes(std::string_view("started")));
      started.reset();
    }));
    return {};
  }

  bool stays_ = false;
};

class DaemonStop : public DaemonCommand {
  Result<Exit> act(const DaemonBase& base, Context&) override {
    const int pid = SONDE_TRY(base.tasks()).front().pid;
    if (::kill(pid, SIGTERM) != 0) return fail_errno(fmt::format("cannot stop process {}", pid), errno);
    while (base.is_claimed()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return {};
  }
};

// Whether the recorder has obeyed in time.
bool command_session(const std::string& folder, std::string_view command, std::chrono::milliseconds patience) {
  const UniqueFd control(::open((folder + "/control").c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
  const UniqueFd answers(::open((folder + "/ack").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!control || !answers) return false;
  std::array<char, 256> answer;
  while (::read(answers.get(), answer.data(), answer.size()) > 0) continue;  // Those that came too late for others.
  pollfd ready{answers.get(), POLLIN};
  return write_fully(control.get(), as_bytes(command)) && ::poll(&ready, 1, static_cast<int>(patience.count())) == 1 &&
         ::read(answers.get(), answer.data(), answer.size()) > 0;
}

template <bool Switches>
class DaemonControl : public DaemonCommand {
  cli::OptionTable own_options() override { return {{0, "session=NAME", &name_, "Only this session"}}; }

  Result<Exit> act(const DaemonBase& base, Context& context) override {
    using namespace std::chrono_literals;
    std::vector<DaemonTask> sessions = SONDE_TRY(base.tasks());
    sessions.erase(sessions.begin());
    if (name_ != "all") {
      std::erase_if(sessions, [&](const DaemonTask& task) { return !equals_ignoring_case(task.name, name_); });
      if (sessions.empty()) sessions.push_back({.name = name_});
    }
    Exit exit;
    for (const DaemonTask& session : sessions) {
      const bool may_switch = session.options.find("--switch-output") != std::string::npos;
      const bool has_obeyed =
          session.pid != 0 && (may_switch || !Switches) &&
          command_session(base.session_folder(session.name), Switches ? "snapshot\n" : "ping\n", Switches ? 60s : 2s);
      context.out.print("{:<4} {}\n", has_obeyed ? "OK" : "FAIL", printable(session.name));
      if (!has_obeyed) exit.status = 1;
      if (Switches && session.pid != 0 && !may_switch)
        context.notes.warn({fmt::format("'{}' cannot start a new file", session.name), {}, "give it --switch-output"});
    }
    return exit;
  }

  std::string name_ = "all";
};

}  // namespace

extern const CommandInfo daemon_command{"daemon", "", "List the recordings that run in the background",
                                        make_command<DaemonList>, cli::Operands::end_the_options};
extern const CommandInfo daemon_start_command{"daemon start", "", "Run the recordings that a configuration file names",
                                              make_command<DaemonStart>};
extern const CommandInfo daemon_stop_command{"daemon stop", "", "End them, and wait until their files are whole",
                                             make_command<DaemonStop>};
extern const CommandInfo daemon_signal_command{"daemon signal", "", "Have them finish their files and start new ones",
                                               make_command<DaemonControl<true>>};
extern const CommandInfo daemon_ping_command{"daemon ping", "", "Check that they answer",
                                             make_command<DaemonControl<false>>};

}  // namespace sonde::features
