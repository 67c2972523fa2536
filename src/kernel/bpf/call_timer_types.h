// What call_timer.bpf.c is told, and what it counts. For C and C++.
#pragma once
#include "kernel/bpf/latency_buckets.h"

struct CallTimerConstants {
  __u64 slow_threshold;  // In nanoseconds. With 0, each function's follows its 98th percentile.
  __u32 pid_namespace;
  __u32 follows_all_threads;
};

// How the end of a call is matched with its start.
enum CallKey {
  by_stack,         // The stack pointer, and the return address that was there.
  by_goroutine,     // The same, counted from the top of a stack that moves.
  by_kernel_stack,  // The stack pointer alone.
  by_thread,        // The latest start of the thread.
};

// The cookie of a probe.
struct CallProbeCookie {
  __u16 function;
  __u16 frame_size;  // How far the stack pointer is below where it was at the entry.
  __u8 key;
  __u8 has_returned;    // It is in the caller, rather than on a return instruction.
  __u8 loops_to_entry;  // So one call may pass the entry many times.
  __u8 keeps_no_calls;
};

struct CallTotals {
  __u64 calls;
  __u64 nanoseconds;
  __u64 longest;
  __u64 threshold;
  __u64 drawn, drawn_paid_until;  // These four limit how many calls are kept.
  __u64 slow, slow_paid_until;
  __u64 buckets[latency_bucket_count];
};

// The thread's next sample of an exit has its stack.
struct KeptCall {
  __u64 start, end;
  __s32 tid;
  __u16 function;
  __u8 is_drawn;      // It would have been kept whatever its length.
  __u8 is_on_return;  // Its end was seen on a return instruction, rather than in the caller.
};
