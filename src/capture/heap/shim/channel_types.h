// The shared memory through which the shim sends allocations to the recorder. For C and C++.
//
// A thread takes any free lane, appends a record, and only then moves `written`. So one that is killed midway leaves no
// half record, and holds up no other lane.
#pragma once
#include <stdint.h>

#define HEAP_CHANNEL_VARIABLE "SONDE_HEAP"  // Its value is the segment's id, a colon, and the cookie.

enum { heap_lane_count = 8, heap_lane_size = 2 << 20, heap_max_stack = (1 << 20) - 4096, heap_register_count = 14 };
enum { heap_patience_ms = 2000 };  // With an older heartbeat, the recorder is taken to be gone.
enum { heap_answer_ms = 500 };     // How long a thread stands still for its script frames to be read.

enum HeapChannelState { heap_paused, heap_sampling, heap_closed };

enum HeapRecordKind {
  heap_record_skip,  // To the end of the lane. It has only the first two fields.
  heap_record_start,
  heap_record_start_with_own_malloc,
  heap_record_release,
  heap_record_allocation,
};

struct HeapRecord {
  uint32_t kind;
  uint32_t record_size;  // A multiple of 8.
  int32_t pid;
  int32_t tid;
  uint64_t time;  // By CLOCK_MONOTONIC.
  uint64_t address;
  uint64_t size;
};

// The stack follows, from the stack pointer up.
struct HeapAllocation {
  struct HeapRecord header;
  uint64_t period;
  uint64_t caller;
  uint64_t thread_pointer;
  uint64_t awaits_reader;  // The thread stands still until its script frames have been read.
  // Those that a function keeps for its caller, with the stack pointer and the instruction pointer, in perf's order.
  uint64_t registers[heap_register_count];
};

enum HeapAnswer { heap_no_question, heap_asked, heap_answered, heap_never_ask_again };

struct __attribute__((aligned(128))) HeapLane {
  uint32_t owner;   // A thread's id, or 0.
  uint32_t answer;  // A futex.
  uint64_t written;
  __attribute__((aligned(64))) uint64_t freed;
};

struct HeapChannel {
  uint64_t cookie;
  uint64_t interval;
  uint64_t pid_namespace;
  uint64_t heartbeat;
  uint32_t state;
  char interpreters[256];                      // Symbols that show one, each ended by a NUL.
  __attribute__((aligned(64))) uint32_t bell;  // A futex, for waking the recorder.
  uint64_t lost;
  uint64_t nanoseconds_held_up;
  struct HeapLane lanes[heap_lane_count];
  __attribute__((aligned(4096))) unsigned char bytes[heap_lane_count][heap_lane_size];
};
