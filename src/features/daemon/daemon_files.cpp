#include "features/daemon/daemon_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include <fmt/format.h>

#include "base/text.h"
#include "cli/config.h"

namespace sonde::features {

Result<DaemonConfig> DaemonConfig::read(const std::string& path, Notes& notes) {
  constexpr std::string_view section = "session-", key = ".run";
  const UniqueFd file = SONDE_TRY(open_regular_file(path));
  // It names commands to run.
  if (struct stat status{}; ::fstat(file.get(), &status) != 0 || (status.st_uid != 0 && status.st_uid != ::geteuid()))
    return fail("cannot use " + path, "it belongs to neither you nor root", "make a copy of your own");
  cli::Config settings;
  settings.read_text(read_to_end(file.get()).value_or(""), path, notes);
  DaemonConfig config;
  for (const cli::Setting& setting : settings.all()) {
    if (setting.name == "daemon.base") config.base = setting.value;
    if (!setting.name.starts_with(section)) continue;
    if (!setting.name.ends_with(key))
      return fail("cannot use " + setting.origin, "a session has only the setting 'run'");
    const std::string name = setting.name.substr(section.size(), setting.name.size() - section.size() - key.size());
    if (name.empty() || name.find_first_of("/ \t") != std::string::npos)
      return fail("cannot use " + setting.origin, "a session's name must be one word without a slash");
    config.sessions[name] = setting.value;
  }
  return config;
}

Result<UniqueFd> DaemonBase::claim() const {
  const std::string what = "cannot start a daemon in " + folder_;
  struct stat status{};
  if ((::mkdir(folder_.c_str(), 0700) != 0 && errno != EEXIST) || ::stat(folder_.c_str(), &status) != 0)
    return fail_errno(what, errno);
  if (status.st_uid != ::geteuid() || (status.st_mode & S_IWOTH))
    return fail(what, "other users can change it", "name a directory of your own");
  UniqueFd file(::open(path("lock").c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file) return fail_errno(what, errno);
  if (struct flock whole{.l_type = F_WRLCK}; ::fcntl(file.get(), F_OFD_SETLK, &whole) != 0)
    return fail(what, "one runs there already", "end it with 'sonde daemon stop'");
  ::unlink(path("sessions").c_str());
  return file;
}

bool DaemonBase::is_claimed() const {
  const Result<UniqueFd> file = open_regular_file(path("lock"));
  struct flock whole{.l_type = F_WRLCK};
  return file && ::fcntl(file->get(), F_OFD_GETLK, &whole) == 0 && whole.l_type != F_UNLCK;
}

Result<> DaemonBase::publish(std::span<const DaemonTask> tasks) const {
  std::string text;
  for (const DaemonTask& task : tasks)
    text += fmt::format("{} {} {} {}\n", task.pid, task.started, task.name, printable(task.options));
  const std::string draft = path("sessions.new");
  const UniqueFd file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file || !write_fully(file.get(), as_bytes(text)) || ::rename(draft.c_str(), path("sessions").c_str()) != 0)
    return fail_errno("cannot write " + path("sessions"), errno);
  return {};
}

Result<std::vector<DaemonTask>> DaemonBase::tasks() const {
  const std::string what = "cannot reach the daemon of " + folder_;
  if (::access(path("lock").c_str(), R_OK) != 0 && errno == EACCES) return fail_errno(what, EACCES, "run as its user");
  if (!is_claimed()) return fail(what, "none runs", "start one with 'sonde daemon start'");
  // Or root could be made to signal any process.
  if (struct stat status{}; ::stat(folder_.c_str(), &status) != 0 || status.st_uid != ::geteuid())
    return fail(what, "it is another user's", "run as that user");
  const std::string text = read_file(path("sessions")).value_or("");
  std::vector<DaemonTask> found;
  for (std::string_view line : split_list(text, '\n')) {
    const auto pid = parse_unsigned(take_word(line));
    const auto started = parse_signed(take_word(line));
    const std::string name(take_word(line));
    if (!pid || *pid == 0 || *pid > INT32_MAX || !started) return fail(what, path("sessions") + " is damaged");
    found.push_back({static_cast<int>(*pid), *started, name, std::string(trim(line))});
  }
  if (found.empty()) return fail(what, "it is still starting, or is perf's");
  return found;
}

}  // namespace sonde::features
