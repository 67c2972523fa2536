#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <new>

#include "base/file.h"
#include "base/lost_pages.h"
#include "cli/config.h"
#include "command/dispatch.h"
#include "features/catalog.h"

namespace {

[[noreturn]] void die(std::string_view message) {
  (void)sonde::write_fully(STDERR_FILENO, sonde::as_bytes(message));
  ::_exit(1);
}

// If a standard descriptor is closed, the next file would take its number and get our messages. A workload still finds
// it closed.
void occupy_closed_descriptors() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/", O_PATH | O_CLOEXEC);
  }
}

[[noreturn]] void report_no_memory() {
  die("sonde: out of memory\n  raise the memory limit, or use fewer threads: SONDE_THREADS=1\n");
}

}  // namespace

int main(int argc, char** argv) {
  std::set_new_handler(report_no_memory);
  occupy_closed_descriptors();
  sonde::report_lost_file_pages();
  sonde::cli::Pager pager;
  sonde::Output out(STDOUT_FILENO), err(STDERR_FILENO);
  sonde::Notes notes(err);
  const auto kernel = sonde::kernel::make_real_kernel();
  sonde::Context context{.out = out,
                         .err = err,
                         .notes = notes,
                         .kernel = *kernel,
                         .catalog = sonde::features::command_catalog(),
                         .pager = &pager};
  context.command_line.assign(argv, argv + argc);
  context.config_paths = sonde::cli::config_paths();
  if (context.command_line.empty()) context.command_line.emplace_back("sonde");

  const sonde::Exit exit = sonde::command::dispatch(context);
  (void)err.flush();
  pager.finish();
  if (exit.signal) {
    sigset_t only;
    ::sigemptyset(&only);
    ::sigaddset(&only, exit.signal);
    std::signal(exit.signal, SIG_DFL);
    ::sigprocmask(SIG_UNBLOCK, &only, nullptr);
    std::raise(exit.signal);
  }
  ::_exit(exit.status);  // Without freeing what is left, or waiting for symbols that are still being read ahead.
}
