// Notes the id of the sampled process, from the kernel's own struct and from a helper, and a constant.
#include "kernel/bpf/common.h"

// The field is not where the kernel has it, so only a relocated read finds it.
struct task_struct {
  int tgid;
} KERNEL_STRUCT;

struct Observation {
  __u64 read_pid, true_pid, constant;
};

const volatile __u64 constant = 0;

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __type(key, __u32);
  __type(value, struct Observation);
} observations SEC(".maps");

SEC("perf_event")
int observe(void* context) {
  const __u32 index = 2;
  const struct task_struct* task = (const void*)bpf_get_current_task();
  const struct Observation seen = {BPF_CORE_READ(task, tgid), bpf_get_current_pid_tgid() >> 32, constant};
  bpf_map_update_elem(&observations, &index, &seen, BPF_ANY);
  return 0;
}
