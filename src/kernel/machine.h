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
// Sorted. Empty if the folder cannot be read.
std::vector<std::string> names_in(Kernel& kernel, const std::string& folder);

// A setting under kernel., such as "perf_event_paranoid".
std::optional<int64_t> read_sysctl(Kernel& kernel, std::string_view name);
// kernel.perf_event_paranoid, or Linux's default where that cannot be read.
int64_t paranoia_level(Kernel& kernel);

std::vector<int> online_cpus(Kernel& kernel);

struct CpuLocation {
  int socket = 0;
  int die = 0;
  int core = 0;  // Unique only within its die.
  int node = 0;
};

// Of the CPUs that are online, by number.
std::map<int, CpuLocation> read_cpu_places(Kernel& kernel);

enum class CpuUnit { cpu, core, package, node };
// Equal for the CPUs of one unit.
std::string cpu_unit_name(Kernel& kernel, CpuUnit unit, int cpu);

// The folder where tracefs is mounted and readable.
Result<std::string> find_tracefs(Kernel& kernel);
// `name` is as in "sched:sched_switch".
Result<bool> has_tracepoint(Kernel& kernel, std::string name);

// By which root lets this user read it.
std::string command_to_open_tracefs(std::string_view folder);

// The root of the hierarchy that perf events use.
Result<std::string> find_cgroup_root(Kernel& kernel);

}  // namespace sonde::kernel
