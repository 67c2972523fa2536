#include "kernel/argument_copier.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cerrno>

#include <bpf/bpf.h>
#include <fmt/format.h>

#include "kernel/argument_programs.h"

namespace sonde::kernel {
namespace {

constexpr size_t max_followed_tasks = 32768;
constexpr size_t max_unfinished_calls = 8192;

std::optional<PidNamespace> own_pid_namespace() {
  constexpr ino_t first_namespace = 0xeffffffc;
  struct stat status{};
  if (::stat("/proc/self/ns/pid", &status) != 0 || status.st_ino == first_namespace) return std::nullopt;
  return PidNamespace{uint64_t{major(status.st_dev)} << 20 | minor(status.st_dev), status.st_ino};
}

class CopierLoader {
 public:
  explicit CopierLoader(std::vector<UniqueFd>& held) : held_(held) {}

  Result<> load(const CopierSettings& settings) {
    CopierMaps maps{.pid_namespace = own_pid_namespace()};
    maps.copies = SONDE_TRY(make_array(BPF_MAP_TYPE_ARRAY, "sonde_copies", settings.copies));
    maps.outputs = SONDE_TRY(make_array(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "sonde_outputs", settings.outputs));
    maps.workspaces = SONDE_TRY(make_map(BPF_MAP_TYPE_PERCPU_ARRAY, "sonde_workspace", 4, sizeof(CopyWorkspace), 2));
    maps.unfinished =
        SONDE_TRY(make_map(BPF_MAP_TYPE_HASH, "sonde_calls", 8, sizeof(UnfinishedCopies), max_unfinished_calls));
    if (settings.processes) {
      maps.followed =
          SONDE_TRY(make_map(BPF_MAP_TYPE_HASH, "sonde_tasks", 8, 8, max_followed_tasks + settings.processes->size()));
      for (const uint64_t pid : *settings.processes) SONDE_TRY(put(maps.followed, &pid, &pid));
    }
    // What removes an entry from a map comes before what adds it.
    if (settings.processes && settings.follows_children) {
      SONDE_TRY(attach("sched_process_exit", "sonde_task_end", copier_task_end_program(maps)));
      SONDE_TRY(attach("sched_process_fork", "sonde_fork", copier_fork_program(maps)));
    }
    SONDE_TRY(attach("sys_exit", "sonde_sys_exit", copier_exit_program(maps)));
    return attach("sys_enter", "sonde_sys_enter", copier_entry_program(maps));
  }

 private:
  static Failure refusal(std::string_view step) {
    const int error = errno;
    return fail_errno(fmt::format("cannot {}", step), error,
                      error == EPERM ? "run as root, or with CAP_BPF and CAP_PERFMON"
                                     : "this needs Linux 5.7 or newer, built with CONFIG_BPF_EVENTS");
  }

  Result<int> hold(int fd, std::string_view step) {
    if (fd < 0) return refusal(step);
    return held_.emplace_back(fd).get();
  }

  Result<int> make_map(bpf_map_type type, const char* name, size_t key_size, size_t value_size, size_t count) {
    return hold(bpf_map_create(type, name, key_size, value_size, count, nullptr), "make a BPF map");
  }

  static Result<> put(int map, const void* key, const void* value) {
    return bpf_map_update_elem(map, key, value, BPF_ANY) == 0 ? Result<>() : refusal("fill a BPF map");
  }

  template <typename Index, typename Value>
  Result<int> make_array(bpf_map_type type, const char* name, const std::map<Index, Value>& values) {
    const size_t count = values.empty() ? 1 : values.rbegin()->first + 1;
    const int map = SONDE_TRY(make_map(type, name, sizeof(Index), sizeof(Value), count));
    for (const auto& [index, value] : values) SONDE_TRY(put(map, &index, &value));
    return map;
  }

  // The kernel lets only programs under a license that is compatible with its own read memory.
  Result<> attach(const char* tracepoint, const char* name, const std::vector<bpf_insn>& code) {
    const int program = SONDE_TRY(
        hold(bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, name, "Dual BSD/GPL", code.data(), code.size(), nullptr),
             "load a BPF program"));
    SONDE_TRY(hold(bpf_raw_tracepoint_open(tracepoint, program), "attach a BPF program"));
    return {};
  }

  std::vector<UniqueFd>& held_;
};

}  // namespace

Result<ArgumentCopier> ArgumentCopier::start(const CopierSettings& settings) {
  ArgumentCopier copier;
  SONDE_TRY(CopierLoader(copier.held_).load(settings));
  return copier;
}

}  // namespace sonde::kernel
