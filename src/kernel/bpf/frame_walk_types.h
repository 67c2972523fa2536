// How to copy an interpreter's frames from a thread, as data. frame_walker.h follows it in BPF at each sample, and
// runtimes/frame_walk.cpp for a thread that stands still. For C and C++.
#pragma once
#include <linux/types.h>

enum { max_path_steps = 5, copied_frame_words = 6, max_frame_size = 128, max_copied_frames = 2048 };
enum { max_walked_groups = 8, max_walked_threads = 1024, thread_descriptor_size = 4096 };

// From an address, `steps` times: add the next offset, and read the word there. A null word ends the path, with null.
struct PointerPath {
  __u32 steps;
  __s32 offsets[max_path_steps];
};

// Eight bytes of a frame. With an indirection they are a pointer, whose two lowest bits are dropped, and the eight
// bytes at `inner_offset` from where it points are copied instead. Those are 0 if they cannot be read. With two, the
// same is then done with `second_offset`.
struct FrameWord {
  __u16 offset;  // A multiple of 8.
  __u16 indirections;
  __s32 inner_offset;
  __s32 second_offset;
};

struct FrameWalk {
  // First the thread's state is found. The start is `root`, plus the thread pointer if `is_thread_local`.
  __u64 root;
  __u32 is_thread_local;
  // With `has_thread_list`, this leads to the first of a list of groups, such as interpreters, each of which has a list
  // of threads. Without, it leads to the thread's state itself.
  struct PointerPath from_root;
  __u32 has_thread_list;
  struct PointerPath next_group;  // With no steps, there is one group.
  struct PointerPath first_thread;
  struct PointerPath next_thread;  // Either list ends with null, or when it comes back to its first.
  struct PointerPath thread_id;    // To its pthread_t. The first thread that matches and has a frame is taken.

  struct PointerPath top_frame;  // From the thread's state.
  // Frames are a list, linked by the word at `caller_offset`. Or else, with a `stride`, they are an array that ends at
  // array_start + 8 * array_words, where the two are read from the thread's state.
  __u32 frame_size;  // How much of a frame to read. A multiple of 8, up to max_frame_size.
  __u32 caller_offset;
  __u32 stride;
  struct PointerPath array_start;
  struct PointerPath array_words;

  // The first word must tell functions apart. One that has not been seen wakes the recorder, to name it at once.
  __u32 word_count;
  struct FrameWord words[copied_frame_words];
  __u32 saved_register;       // Which word of the kernel's pt_regs to copy too. On x86-64, 0 is r15.
  __u32 has_second_key_word;  // It takes the first two words to tell functions apart.
};

struct CopiedFrame {
  __u64 address;
  __u64 words[copied_frame_words];
};
