#include "features/daemon/session_keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <set>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::features {
namespace {

// It ends with the daemon, even if that is killed.
Result<int> start_session(const std::string& folder, const std::string& options) {
  const std::string what = "cannot start the session in " + folder;
  if (::mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) return fail_errno(what, errno);
  for (const char* fifo : {"/control", "/ack"}) {
    if (::mkfifo((folder + fifo).c_str(), 0600) != 0 && errno != EEXIST) return fail_errno(what, errno);
  }
  const UniqueFd output(::open((folder + "/output").c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!output) return fail_errno(what, errno);
  std::vector<std::string> words = {"sonde", "record", "--control=fifo:control,ack"};
  for (std::string_view rest = options; !trim(rest).empty();) words.emplace_back(take_word(rest));
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  std::error_code error;
  const std::string program = std::filesystem::read_symlink("/proc/self/exe", error);

  const int pid = ::fork();
  if (pid < 0) return fail_errno(what, errno);
  if (pid > 0) return pid;
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(output.get(), fd);
  if (::chdir(folder.c_str()) == 0) {
    ::execv(program.c_str(), arguments.data());
    ::execv("/proc/self/exe", arguments.data());  // An upgrade has taken the file away.
  }
  ::_exit(127);
}

class SessionKeeper {
 public:
  SessionKeeper(const DaemonBase& base, Notes& notes) : base_(base), notes_(notes) {}

  void want(std::map<std::string, std::string> sessions) {
    std::erase_if(ended_, [&](const auto& each) { return !std::ranges::count(sessions, each); });
    wanted_ = std::move(sessions);
    for (const auto& [name, task] : running_) {
      if (!is_wanted(task) && stopping_.insert(task.pid).second) ::kill(task.pid, SIGTERM);
    }
  }

  // A session whose options have changed starts again only when its old recorder has finished its file.
  Result<> catch_up() {
    std::erase_if(running_, [&](const auto& each) { return has_ended(each.second); });
    std::vector<DaemonTask> tasks = {self_};
    for (const auto& [name, options] : wanted_) {
      if (running_.contains(name) || ended_.contains(name)) continue;
      if (const Result<int> pid = start_session(base_.session_folder(name), options)) {
        running_[name] = {*pid, std::time(nullptr), name, options};
        notes_.note(fmt::format("started the session '{}' as process {}", name, *pid));
      } else {
        notes_.error(pid.error());
        ended_[name] = options;
      }
    }
    for (const auto& [name, task] : running_) tasks.push_back(task);
    return base_.publish(tasks);
  }

  bool is_idle() const { return running_.empty(); }

 private:
  bool is_wanted(const DaemonTask& task) const {
    const auto found = wanted_.find(task.name);
    return found != wanted_.end() && found->second == task.options;
  }

  bool has_ended(const DaemonTask& task) {
    int status = 0;
    if (::waitpid(task.pid, &status, WNOHANG) != task.pid) return false;
    if (stopping_.erase(task.pid) > 0) {
      notes_.note(fmt::format("stopped the session '{}'", task.name));
      return true;
    }
    ended_[task.name] = task.options;
    notes_.note(fmt::format("the session '{}' has ended with status {}; see {}/output", task.name,
                            WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
                            base_.session_folder(task.name)));
    return true;
  }

  const DaemonBase& base_;
  Notes& notes_;
  DaemonTask self_{::getpid(), std::time(nullptr), "daemon"};
  std::map<std::string, std::string> wanted_;
  std::map<std::string, std::string> ended_;  // By themselves. They stay so until their options change.
  std::map<std::string, DaemonTask> running_;
  std::set<int> stopping_;
};

bool has_config_changed(int watch, std::string_view name) {
  alignas(inotify_event) std::array<char, 16 << 10> events;
  const ssize_t size = ::read(watch, events.data(), events.size());
  for (ssize_t at = 0; at < size;) {
    const auto* event = reinterpret_cast<const inotify_event*>(events.data() + at);
    if (event->len == 0 || name == event->name) return true;
    at += static_cast<ssize_t>(sizeof *event + event->len);
  }
  return false;
}

}  // namespace

Result<> keep_sessions(const std::string& config_path, const DaemonBase& base, Notes& notes,
                       const std::function<void()>& on_start) {
  sigset_t taken;
  ::sigemptyset(&taken);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP}) {
    ::sigaddset(&taken, signal);
    std::signal(signal, SIG_DFL);
  }
  ::sigprocmask(SIG_BLOCK, &taken, nullptr);
  const UniqueFd signals(::signalfd(-1, &taken, SFD_CLOEXEC)), watch(::inotify_init1(IN_CLOEXEC));
  // Editors replace a file as often as they rewrite it.
  const std::string folder = std::filesystem::path(config_path).parent_path();
  if (!signals || !watch || ::inotify_add_watch(watch.get(), folder.c_str(), IN_CLOSE_WRITE | IN_MOVED_TO) < 0)
    return fail_errno("cannot watch " + config_path, errno);

  SessionKeeper keeper(base, notes);
  keeper.want(SONDE_TRY(DaemonConfig::read(config_path, notes)).sessions);
  SONDE_TRY(keeper.catch_up());
  on_start();
  for (bool is_ending = false; !is_ending || !keeper.is_idle();) {
    std::array ready{pollfd{signals.get(), POLLIN}, pollfd{watch.get(), POLLIN}};
    if (::poll(ready.data(), ready.size(), -1) < 0) continue;
    signalfd_siginfo signal{};
    if (ready[0].revents && ::read(signals.get(), &signal, sizeof signal) < 0) continue;
    const bool has_changed = ready[1].revents && has_config_changed(watch.get(), base_name(config_path));
    if (!has_changed && signal.ssi_signo == 0) continue;
    is_ending |= signal.ssi_signo == SIGINT || signal.ssi_signo == SIGTERM;
    if (is_ending) {
      keeper.want({});
    } else if (has_changed || signal.ssi_signo == SIGHUP) {
      Result<DaemonConfig> config = DaemonConfig::read(config_path, notes);
      config ? keeper.want(std::move(config->sessions)) : notes.error(config.error());
    }
    if (const Result<> published = keeper.catch_up(); !published) notes.warn(published.error());
  }
  return {};
}

}  // namespace sonde::features
