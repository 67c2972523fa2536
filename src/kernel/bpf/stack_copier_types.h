// What stack_copier.bpf.c is told, and the records that it sends. For C and C++.
#pragma once
#include <linux/types.h>

enum { copied_page_size = 4096, max_probed_returns = 64 };

struct StackCopierConstants {
  __u32 max_pages;
  __u32 ring_count;
  __u32 ring_size;
  __u32 pid_namespace;  // The inode of the one whose ids are wanted, or 0 for the outermost.
};

// Addresses in one thread's stack that need not be copied while the two words have these values.
struct SkippedRange {
  __u64 start, end;
  __u64 inner_slot, inner_value;
  __u64 outer_slot, outer_value;
};

enum StackRecordKind { stack_record_page, stack_record_probed_return, stack_record_end };
enum StackCopyEnd { stack_end_top, stack_end_size_limit, stack_end_no_room, stack_end_unknown_top };

// A copy is its pages from the innermost on, then its probed returns, and then its end.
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

struct StackEndRecord {
  struct StackRecordHeader header;
  __u64 pc;
  __u64 ended;
  __u32 end;
  __u32 has_skipped;
};
