// What procfs says about running processes. Any of them may end at any moment, which is no error.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "kernel/kernel.h"

namespace sonde::capture {

struct TaskStatus {
  std::string name;
  int pid = 0;
  int parent_pid = 0;
  int own_pid = 0;  // As its own pid namespace numbers it.
  uint32_t uid = 0;
  bool has_ended = false;  // A zombie.
};

std::optional<TaskStatus> read_task_status(kernel::Kernel& kernel, int tid);

// Both are sorted.
std::vector<int> list_processes(kernel::Kernel& kernel);
std::vector<int> list_threads(kernel::Kernel& kernel, int pid);
// These leave out this process, and are sorted too.
std::vector<int> list_descendants(kernel::Kernel& kernel, std::span<const int> ancestors);
std::vector<int> find_processes_named(kernel::Kernel& kernel, std::string_view name);  // Or running a file so named.

// In seconds, with that of the children that it has waited for. 0 for a process that is gone.
double read_cpu_seconds(kernel::Kernel& kernel, int pid);

// The words, each ending in a NUL. Empty for a process that has ended or is inside exec, and for a kernel thread.
std::string read_command_line(kernel::Kernel& kernel, int pid);

struct OpenFile {
  int fd = 0;  // AT_FDCWD for the working folder.
  std::string name;
  bool closes_on_exec = false;
};
std::vector<OpenFile> list_open_files(kernel::Kernel& kernel, int pid);

}  // namespace sonde::capture
