// Facts about the machine, read from its files.
#pragma once
#include <map>
#include <optional>
#include <string_view>

#include "kernel/kernel.h"

namespace sonde::kernel {

// A one-line file, trimmed.
std::optional<std::string> read_line(Kernel& kernel, const std::string& path);
std::optional<int64_t> read_number(Kernel& kernel, const std::string& path);
std::optional<std::vector<int>> read_cpu_list(Kernel& kernel, const std::string& path);

// A setting under kernel., such as "perf_event_paranoid".
std::optional<int64_t> read_sysctl(Kernel& kernel, std::string_view name);

std::vector<int> online_cpus(Kernel& kernel);

struct CpuPlace {
  int socket = 0;
  int die = 0;
  int core = 0;  // Unique only within its die.
  int node = 0;
};

// Of the CPUs that are online, by number.
std::map<int, CpuPlace> read_cpu_places(Kernel& kernel);

// The folder where tracefs is mounted and readable.
Result<std::string> find_tracefs(Kernel& kernel);

// By which root lets this user read it.
std::string command_to_open_tracefs(std::string_view folder);

// The root of the hierarchy that perf events use.
Result<std::string> find_cgroup_root(Kernel& kernel);

}  // namespace sonde::kernel
