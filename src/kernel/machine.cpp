#include "kernel/machine.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include <fmt/format.h>

#include "base/lines.h"
#include "base/text.h"

namespace sonde::kernel {
namespace {

struct Mount {
  std::string folder, type, options;
};

std::vector<Mount> read_mounts(Kernel& kernel) {
  std::vector<Mount> mounts;
  const std::string text = kernel.read_file("/proc/mounts").value_or("");
  for (LineReader lines(text); auto line = lines.next();) {
    take_word(*line);
    mounts.push_back({std::string(take_word(*line)), std::string(take_word(*line)), std::string(take_word(*line))});
  }
  return mounts;
}

}  // namespace

std::optional<std::string> read_line(Kernel& kernel, const std::string& path) {
  const auto text = kernel.read_file(path);
  if (!text) return std::nullopt;
  return std::string(LineReader(*text).next().value_or(""));
}

std::optional<int64_t> read_number(Kernel& kernel, const std::string& path) {
  return parse_signed(read_line(kernel, path).value_or(""));
}

std::optional<std::vector<int>> read_cpu_list(Kernel& kernel, const std::string& path) {
  const auto line = read_line(kernel, path);
  if (!line) return std::nullopt;
  return line->empty() ? std::vector<int>{} : parse_cpu_list(*line);
}

std::vector<std::string> names_in(Kernel& kernel, const std::string& folder) {
  return kernel.list_folder(folder).value_or(std::vector<std::string>());
}

std::optional<int64_t> read_sysctl(Kernel& kernel, std::string_view name) {
  return read_number(kernel, fmt::format("/proc/sys/kernel/{}", name));
}

int64_t paranoia_level(Kernel& kernel) { return read_sysctl(kernel, "perf_event_paranoid").value_or(2); }

std::vector<int> online_cpus(Kernel& kernel) {
  if (auto cpus = read_cpu_list(kernel, "/sys/devices/system/cpu/online")) return *std::move(cpus);
  // Some containers hide /sys, and /proc/stat has a line for each CPU that is online.
  std::vector<int> cpus;
  const std::string text = kernel.read_file("/proc/stat").value_or("");
  for (LineReader lines(text); auto line = lines.next();) {
    const std::string_view name = take_word(*line);
    if (!name.starts_with("cpu")) break;
    if (const auto cpu = parse_unsigned(name.substr(3))) cpus.push_back(static_cast<int>(*cpu));
  }
  return cpus;
}

std::map<int, CpuLocation> read_cpu_places(Kernel& kernel) {
  std::map<int, CpuLocation> places;
  for (const int cpu : online_cpus(kernel)) {
    const auto number = [&](std::string_view name) {
      const auto read = read_number(kernel, fmt::format("/sys/devices/system/cpu/cpu{}/topology/{}", cpu, name));
      return std::max(0, static_cast<int>(read.value_or(0)));
    };
    places[cpu] = {number("physical_package_id"), number("die_id"), number("core_id")};
  }
  const auto listed = [&](const std::string& path) { return read_cpu_list(kernel, path).value_or(std::vector<int>{}); };
  for (const int node : listed("/sys/devices/system/node/online")) {
    for (const int cpu : listed(fmt::format("/sys/devices/system/node/node{}/cpulist", node))) {
      if (places.contains(cpu)) places[cpu].node = node;
    }
  }
  return places;
}

std::string cpu_unit_name(Kernel& kernel, CpuUnit unit, int cpu) {
  std::string folder = fmt::format("/sys/devices/system/cpu/cpu{}", cpu);
  if (unit == CpuUnit::core) return read_line(kernel, folder + "/topology/thread_siblings_list").value_or("");
  if (unit == CpuUnit::package) return read_line(kernel, folder + "/topology/physical_package_id").value_or("");
  if (unit == CpuUnit::cpu) return folder;
  for (const std::string& name : names_in(kernel, folder)) {
    if (name.starts_with("node")) return name;
  }
  return {};
}

Result<std::string> find_tracefs(Kernel& kernel) {
  std::vector<std::string> folders = {"/sys/kernel/tracing"};
  for (const Mount& mount : read_mounts(kernel)) {
    if (mount.type == "tracefs") folders.push_back(mount.folder);
    if (mount.type == "debugfs") folders.push_back(mount.folder + "/tracing");
  }
  std::string forbidden;
  for (const std::string& folder : folders) {
    const auto events = kernel.open_folder(folder + "/events");
    if (events) return folder;
    if (events.error() == EACCES && forbidden.empty()) forbidden = folder;
  }
  if (forbidden.empty()) {
    return fail("cannot read tracepoints", "tracefs is not mounted",
                "as root, run: mount -t tracefs nodev /sys/kernel/tracing");
  }
  return fail("cannot read tracepoints", fmt::format("this user may not read {}", forbidden),
              "run as root, or have root run: " + command_to_open_tracefs(forbidden));
}

Result<bool> has_tracepoint(Kernel& kernel, std::string name) {
  const std::string tracefs = SONDE_TRY(find_tracefs(kernel));
  std::ranges::replace(name, ':', '/');
  return kernel.read_file(tracefs + "/events/" + name + "/id").has_value();
}

// The mode is only that of the top folder, while the group is given to every file.
std::string command_to_open_tracefs(std::string_view folder) {
  return fmt::format("mount -o remount,mode=750,gid={} {}", ::getegid(), folder);
}

Result<std::string> find_cgroup_root(Kernel& kernel) {
  std::string unified;
  for (const Mount& mount : read_mounts(kernel)) {
    if (mount.type == "cgroup" && std::ranges::count(split_list(mount.options), "perf_event")) return mount.folder;
    if (mount.type == "cgroup2" && unified.empty()) unified = mount.folder;
  }
  if (!unified.empty()) return unified;
  return fail("cannot find the cgroups", "no cgroup file system is mounted",
              "as root, run: mount -t cgroup2 none /sys/fs/cgroup");
}

}  // namespace sonde::kernel
