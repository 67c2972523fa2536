#include "capture/targets/processes.h"

#include <fcntl.h>
#include <unistd.h>

#include <charconv>
#include <map>
#include <set>

#include <fmt/format.h>

#include "base/lines.h"
#include "kernel/machine.h"
#include "perfdata/extension_record.h"

namespace sonde::capture {
namespace {

std::vector<int> numbered_entries(kernel::Kernel& kernel, const std::string& folder) {
  std::vector<int> numbers;
  for (const std::string& name : kernel::names_in(kernel, folder)) {
    if (const auto number = parse_unsigned(name)) numbers.push_back(static_cast<int>(*number));
  }
  std::ranges::sort(numbers);
  return numbers;
}

int take_status_number(std::string_view& rest) { return static_cast<int>(parse_unsigned(take_word(rest)).value_or(0)); }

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

}  // namespace

std::optional<TaskStatus> read_task_status(kernel::Kernel& kernel, int tid) {
  const auto text = kernel.read_file(fmt::format("/proc/{}/status", tid));
  if (!text) return std::nullopt;
  TaskStatus status;
  for (LineReader lines(*text); auto line = lines.next();) {
    const std::string_view key = take_until(*line, ':');
    if (key == "Name") status.name = trim(*line);
    if (key == "State") status.has_ended = trim(*line).starts_with('Z') || trim(*line).starts_with('X');
    if (key == "Tgid") status.own_pid = status.pid = take_status_number(*line);
    if (key == "PPid") status.parent_pid = take_status_number(*line);
    if (key == "Uid") status.uid = take_status_number(*line);
    while (key == "NStgid" && !trim(*line).empty()) status.own_pid = take_status_number(*line);
  }
  return status;
}

std::vector<int> list_processes(kernel::Kernel& kernel) { return numbered_entries(kernel, "/proc"); }

std::vector<int> list_threads(kernel::Kernel& kernel, int pid) {
  return numbered_entries(kernel, fmt::format("/proc/{}/task", pid));
}

std::vector<int> list_descendants(kernel::Kernel& kernel, std::span<const int> ancestors) {
  std::map<int, std::vector<int>> children;
  for (const int pid : list_processes(kernel)) {
    const auto status = read_task_status(kernel, pid);
    if (status && !status->has_ended && pid != ::getpid()) children[status->parent_pid].push_back(pid);
  }
  std::set<int> found;
  for (std::vector<int> parents(ancestors.begin(), ancestors.end()); !parents.empty();) {
    const std::vector<int> next = std::exchange(children[parents.back()], {});
    parents.pop_back();
    found.insert(next.begin(), next.end());
    parents.insert(parents.end(), next.begin(), next.end());
  }
  for (const int pid : ancestors) found.erase(pid);
  return {found.begin(), found.end()};
}

std::vector<int> find_processes_named(kernel::Kernel& kernel, std::string_view name) {
  constexpr size_t longest_comm = 15;
  std::vector<int> pids;
  for (const int pid : list_processes(kernel)) {
    const auto status = read_task_status(kernel, pid);
    if (!status || status->has_ended || pid == ::getpid()) continue;
    const std::string link = kernel.read_link(fmt::format("/proc/{}/exe", pid)).value_or("");
    const std::string_view program = std::string_view(link).substr(0, link.rfind(" (deleted)"));
    // The kernel cuts a name short, so a longer one must also stand in the command line.
    const bool has_name = status->name == name.substr(0, longest_comm) &&
                          (name.size() <= longest_comm || read_command_line(kernel, pid).find(name) != name.npos);
    if (has_name || program == name || base_name(program) == name) pids.push_back(pid);
  }
  return pids;
}

double read_cpu_seconds(kernel::Kernel& kernel, int pid) {
  constexpr int fields_before_utime = 11, time_fields = 4;  // After the name, which may hold anything.
  const std::string text = kernel.read_file(fmt::format("/proc/{}/stat", pid)).value_or("");
  std::string_view rest = std::string_view(text).substr(text.rfind(')') + 1);
  for (int i = 0; i < fields_before_utime; ++i) take_word(rest);
  uint64_t ticks = 0;
  for (int i = 0; i < time_fields; ++i) ticks += parse_unsigned(take_word(rest)).value_or(0);
  return static_cast<double>(ticks) / static_cast<double>(::sysconf(_SC_CLK_TCK));
}

std::string read_command_line(kernel::Kernel& kernel, int pid) {
  std::string words = kernel.read_file(fmt::format("/proc/{}/cmdline", pid)).value_or("");
  return words.substr(0, perfdata::CommandLineRecord::max_bytes);
}

std::vector<OpenFile> list_open_files(kernel::Kernel& kernel, int pid) {
  std::vector<OpenFile> files;
  if (const auto folder = kernel.read_link(fmt::format("/proc/{}/cwd", pid))) files.push_back({AT_FDCWD, *folder});
  for (const std::string& fd : kernel::names_in(kernel, fmt::format("/proc/{}/fd", pid))) {
    const auto name = kernel.read_link(fmt::format("/proc/{}/fd/{}", pid, fd));
    const auto number = parse_unsigned(fd);
    if (name && number) files.push_back({static_cast<int>(*number), *name, descriptor_closes_on_exec(kernel, pid, fd)});
  }
  return files;
}

}  // namespace sonde::capture
