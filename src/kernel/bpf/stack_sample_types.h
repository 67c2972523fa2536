// A sample that a BPF program takes itself, where the kernel's would cost too much or come at the wrong moment. For C
// and C++.
#pragma once
#include <linux/types.h>

enum { max_kernel_frames = 48, sampled_register_count = 33 };

enum StackSampleKind {
  sample_of_long_wait,
  sample_of_drawn_wait,  // It also stands for the short waits of its thread since the last such sample.
  sample_of_waker,       // The address is the id of the thread that it wakes.
  sample_of_allocation,
  sample_of_release,  // It ends before its registers.
};

// The stack follows, from the stack pointer up.
struct StackSample {
  __u32 kind;
  __s32 pid;
  __s32 tid;
  __u32 stack_size;
  __u64 time;
  __u64 address;
  __u64 size;
  __u64 period;
  __u32 is_32_bit;
  __u32 kernel_frame_count;
  __u64 registers[sampled_register_count];  // By perf's numbers.
  __u64 kernel_frames[max_kernel_frames];
};
