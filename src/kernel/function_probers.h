// Loads the BPF programs that run on probes at the entries and exits of functions.
#pragma once
#include "kernel/bpf/call_timer_types.h"
#include "kernel/bpf/heap_prober_types.h"
#include "kernel/bpf_object.h"
#include "kernel/kernel.h"

namespace sonde::kernel {

Result<std::unique_ptr<BpfObject>> load_heap_prober(Kernel& kernel, uint64_t interval, Notes& notes);

struct CallTiming {
  uint32_t function_count = 0;
  uint64_t slow_threshold = 0;
  uint32_t process_count = 0;  // 0 for all.
};
Result<std::unique_ptr<BpfObject>> load_call_timer(Kernel& kernel, const CallTiming& timing, Notes& notes);

}  // namespace sonde::kernel
