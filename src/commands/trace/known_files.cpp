#include "commands/trace/known_files.h"

#include <fcntl.h>

#include <charconv>

#include <fmt/format.h>

#include "base/lines.h"
#include "capture/processes.h"
#include "kernel/machine.h"

namespace sonde::commands {
namespace {

bool descriptor_closes_on_exec(kernel::Kernel& kernel, int pid, std::string_view fd) {
  const std::string details = kernel.read_file(fmt::format("/proc/{}/fdinfo/{}", pid, fd)).value_or("");
  for (LineReader lines(details); auto line = lines.next();) {
    if (take_word(*line) != "flags:") continue;
    const std::string_view digits = trim(*line);
    unsigned flags = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), flags, 8);
    return (flags & O_CLOEXEC) != 0;
  }
  return true;
}

void read_process_files(kernel::Kernel& kernel, int pid, analysis::OpenFiles& files) {
  if (const auto folder = kernel.read_link(fmt::format("/proc/{}/cwd", pid))) {
    files.set(analysis::OpenFiles::working_folder, *folder, false);
  }
  for (const std::string& fd : kernel::names_in(kernel, fmt::format("/proc/{}/fd", pid))) {
    const auto name = kernel.read_link(fmt::format("/proc/{}/fd/{}", pid, fd));
    const auto number = parse_unsigned(fd);
    if (name && number) files.set(static_cast<int>(*number), *name, descriptor_closes_on_exec(kernel, pid, fd));
  }
}

std::set<int> traced_processes(const capture::Target& target) {
  std::set<int> pids;
  for (const capture::Task& task : target.tasks) pids.insert(task.pid);
  return pids;
}

}  // namespace

bool sees_whole_processes(kernel::Kernel& kernel, const capture::Target& target) {
  if (target.kind == capture::Target::Kind::cpus) return target.cpus == kernel::online_cpus(kernel);
  if (target.inherit) return true;
  size_t threads = 0;
  for (const int pid : traced_processes(target)) threads += capture::list_threads(kernel, pid).size();
  return threads <= target.tasks.size();
}

void read_open_files(kernel::Kernel& kernel, const capture::Target& target, int workload_pid, output::Tracer& tracer) {
  std::set<int> pids = traced_processes(target);
  if (target.kind == capture::Target::Kind::workload) pids.insert(workload_pid);
  if (target.kind == capture::Target::Kind::cpus) {
    for (const int pid : capture::list_processes(kernel)) pids.insert(pid);
  }
  for (const int pid : pids) read_process_files(kernel, pid, tracer.files_of(pid));
}

}  // namespace sonde::commands
