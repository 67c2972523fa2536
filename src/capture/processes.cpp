#include "capture/processes.h"

#include <fmt/format.h>

#include "base/lines.h"
#include "kernel/machine.h"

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

}  // namespace sonde::capture
