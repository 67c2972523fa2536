#include "kernel/argument_copier.h"

#include "embedded/argument_copier_bpf.h"

namespace sonde::kernel {
namespace {

constexpr uint32_t max_followed_tasks = 32768;

CopierConstants copier_constants(const CopierSettings& settings) {
  const PidNamespace ours = own_pid_namespace();
  CopierConstants constants{.follows_all = !settings.processes};
  constants.pid_namespace_device = ours.device;
  constants.pid_namespace_inode = ours.inode;
  return constants;
}

uint32_t array_size_for(const auto& values) { return values.empty() ? 1 : values.rbegin()->first + 1; }

}  // namespace

Result<std::unique_ptr<BpfObject>> start_argument_copier(Kernel& kernel, const CopierSettings& settings, Notes& notes) {
  const CopierConstants constants = copier_constants(settings);
  const std::vector<int> processes = settings.processes.value_or(std::vector<int>());
  const bool follows_children = settings.processes && settings.follows_children;
  const BpfRequest request{
      .elf = embedded::argument_copier_bpf,
      .needs = "Linux 5.7 or newer, built with CONFIG_BPF_EVENTS",
      .constants = value_bytes(constants),
      .map_sizes = {{"sonde_copies", array_size_for(settings.copies)},
                    {"sonde_outputs", array_size_for(settings.outputs)},
                    {"sonde_tasks", processes.size() + (follows_children ? max_followed_tasks : 1)}}};
  auto copier = SONDE_TRY(kernel.load_bpf(request, notes));

  for (const auto& [call, copies] : settings.copies) {
    SONDE_TRY(copier->update("sonde_copies", value_bytes(call), value_bytes(copies)));
  }
  for (const auto& [cpu, fd] : settings.outputs)
    SONDE_TRY(copier->update("sonde_outputs", value_bytes(cpu), value_bytes(fd)));
  for (const uint64_t pid : processes) SONDE_TRY(copier->update("sonde_tasks", value_bytes(pid), value_bytes(pid)));

  // What removes an entry from a map comes before what adds it.
  if (follows_children) {
    SONDE_TRY(copier->attach("sonde_task_end"));
    SONDE_TRY(copier->attach("sonde_fork"));
  }
  SONDE_TRY(copier->attach("sonde_sys_exit"));
  SONDE_TRY(copier->attach("sonde_sys_enter"));
  return copier;
}

}  // namespace sonde::kernel
