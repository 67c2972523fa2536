#include "cli/pager.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <string>

#include "base/file.h"

namespace sonde::cli {
namespace {

std::string pager_command() {
  for (const char* variable : {"PERF_PAGER", "PAGER"}) {
    if (const char* command = std::getenv(variable)) return command;
  }
  for (const char* path : {"/usr/bin/pager", "/usr/bin/less"}) {
    if (::access(path, X_OK) == 0) return path;
  }
  return {};
}

int redirect(int fd, int to) {
  const int saved = ::fcntl(fd, F_DUPFD_CLOEXEC, 3);
  ::dup2(to, fd);
  return saved;
}

void restore(int fd, int& saved) {
  if (saved < 0) return;
  ::dup2(saved, fd);
  ::close(std::exchange(saved, -1));
}

}  // namespace

void Pager::start() {
  if (child_ || !::isatty(STDOUT_FILENO)) return;
  const std::string command = pager_command();
  int ends[2];
  if (command.empty() || command == "cat" || ::pipe2(ends, O_CLOEXEC) != 0) return;
  const UniqueFd read_end(ends[0]), write_end(ends[1]);

  // Unless the user has settings of their own, less quits if all fits on one screen, and does not fold lines.
  const std::string script = "export LESS=\"${LESS-FRSX}\"; " + command;
  const char* argv[] = {"sh", "-c", script.c_str(), nullptr};
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, read_end.get(), STDIN_FILENO);
  const int error = ::posix_spawn(&child_, "/bin/sh", &actions, nullptr, const_cast<char**>(argv), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error) {
    child_ = 0;
    return;
  }
  terminal_out_ = redirect(STDOUT_FILENO, write_end.get());
  if (::isatty(STDERR_FILENO)) terminal_err_ = redirect(STDERR_FILENO, write_end.get());
  // The pager owns the terminal now. If a signal ended us, the shell's prompt would come back underneath it.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
}

void Pager::finish() {
  if (!child_) return;
  restore(STDOUT_FILENO, terminal_out_);
  restore(STDERR_FILENO, terminal_err_);
  while (::waitpid(child_, nullptr, 0) < 0 && errno == EINTR) {
  }
  child_ = 0;
}

}  // namespace sonde::cli
