// A program that only counts, for the self-test to profile. It is attached to nothing.
#include "kernel/bpf/common.h"

SEC("socket")
int sonde_bpf_loop(void* packet) {
  __u64 product = 1;
  // Without a backward jump, which kernels before 5.3 refuse.
#pragma unroll
  for (int i = 0; i < 2000; ++i) {
    product *= 33;
    barrier_var(product);
  }
  return 0;
}
