// What stack_copier.bpf.c is told, and the records that it sends. For C and C++.
#pragma once
#include <linux/types.h>

#include "kernel/bpf/frame_walk_types.h"

enum { copied_page_size = 4096, max_probed_returns = 64, frames_per_record = 32 };

struct StackCopierConstants {
  __u32 max_pages;
  __u32 ring_count;
  __u32 ring_size;
  __u32 pid_namespace;   // The inode of the one whose ids are wanted, or 0 for the outermost.
  __u64 wait_threshold;  // In nanoseconds.
  __u64 follows_all_threads;
};

enum { wait_stack_size = 24 << 10 };

// A thread whose waits are recorded.
struct WaitingThread {
  __u64 paid_until;      // Each wait that is sampled as it begins takes some of the thread's allowance.
  __u64 since;           // 0 unless it is in a wait that is yet to be chosen or dropped.
  __u64 woken;           // In that wait.
  __u64 last_delay;      // From a wake-up until it ran.
  __u64 unsampled_time;  // Of the short waits since one was last drawn.
};

// Addresses in one thread's stack that need not be copied while the two words have these values.
struct SkippedRange {
  __u64 start, end;
  __u64 inner_slot, inner_value;
  __u64 outer_slot, outer_value;
};

// One exec of a program, which its forks share from their first moment. As in /proc/PID/stat.
struct ProgramKey {
  __u64 start_code, end_code, start_stack;
};

struct WalkedProgram {
  __u64 number;
  struct FrameWalk walk;
};

enum StackRecordKind {
  stack_record_page,
  stack_record_probed_return,
  stack_record_frames,
  stack_record_end,
  stack_record_new_program,  // A header alone, and part of no copy. It may be an interpreter that has no walk yet.
};
enum StackCopyEnd { stack_end_top, stack_end_size_limit, stack_end_no_room, stack_end_unknown_top };

// A copy is its pages from the innermost on, then its probed returns, its script frames, and its end.
struct StackRecordHeader {
  __u32 kind;
  __s32 tid;
  __u64 started;  // By CLOCK_MONOTONIC.
  __u64 sp;
};

struct StackPageRecord {
  struct StackRecordHeader header;
  __u64 index;  // From the page that holds the stack pointer.
  char bytes[copied_page_size];
};

struct ProbedReturnRecord {
  struct StackRecordHeader header;
  __u64 cfa;
  __u64 address;
  __u64 trampoline;
};

// Only `count` frames are sent.
struct FramesRecord {
  struct StackRecordHeader header;
  __s32 pid;
  __u32 count;
  __u64 program;  // Its number.
  __u64 top_slot;
  __u64 saved_register;
  __u64 is_last;
  struct CopiedFrame frames[frames_per_record];
};

struct StackEndRecord {
  struct StackRecordHeader header;
  __u64 pc;
  __u64 ended;
  __u32 end;
  __u32 has_skipped;
};
