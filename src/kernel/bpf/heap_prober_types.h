// What heap_prober.bpf.c is told. For C and C++.
#pragma once
#include <linux/types.h>

enum { probed_heap_stack_size = 48 << 10 };

struct HeapProberConstants {
  __u64 interval;
  __u64 pid_namespace;
};

// Each probe's cookie says how its function takes its arguments.
enum HeapCall {
  call_of_malloc,
  call_of_calloc,
  call_of_realloc,
  call_of_memalign,
  call_of_posix_memalign,
  call_of_mmap,
  call_of_free,
  call_of_munmap,
};

struct HeapProberTotals {
  __u64 allocations;
  __u64 releases;
  __u64 nanoseconds_in_allocations;
  __u64 lost;
};
