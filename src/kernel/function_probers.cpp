#include "kernel/function_probers.h"

#include "embedded/call_timer_bpf.h"
#include "embedded/heap_prober_bpf.h"

namespace sonde::kernel {
namespace {

constexpr std::string_view needs_of_probers =
    "Linux 5.15 or newer, built with CONFIG_UPROBE_EVENTS and CONFIG_DEBUG_INFO_BTF";

}  // namespace

Result<std::unique_ptr<BpfObject>> load_heap_prober(Kernel& kernel, uint64_t interval, Notes& notes) {
  const HeapProberConstants constants{interval, own_pid_namespace().inode};
  return kernel.load_bpf({embedded::heap_prober_bpf, needs_of_probers, value_bytes(constants)}, notes);
}

Result<std::unique_ptr<BpfObject>> load_call_timer(Kernel& kernel, const CallTiming& timing, Notes& notes) {
  const CallTimerConstants constants{timing.slow_threshold, static_cast<uint32_t>(own_pid_namespace().inode),
                                     timing.process_count == 0};
  return kernel.load_bpf({embedded::call_timer_bpf,
                          needs_of_probers,
                          value_bytes(constants),
                          {{"sonde_totals", timing.function_count}, {"sonde_processes", timing.process_count + 1}}},
                         notes);
}

}  // namespace sonde::kernel
