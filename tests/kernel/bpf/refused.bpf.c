// The verifier refuses this, as the look-up may find nothing.
#include "kernel/bpf/common.h"

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u32);
} values SEC(".maps");

SEC("socket")
int careless(void* packet) {
  const __u32 key = 0;
  return *(const __u32*)bpf_map_lookup_elem(&values, &key);
}
