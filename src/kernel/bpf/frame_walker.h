// The part of stack_copier.bpf.c that copies an interpreter's frames. It knows no language, but follows the FrameWalk
// that the recorder has set for the process.
#pragma once
#include "kernel/bpf/common.h"
#include "kernel/bpf/stack_copier_types.h"

enum { threads_per_run = 32, seen_function_bits = 15 };

struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 4096);
  __type(key, struct ProgramKey);
  __type(value, struct WalkedProgram);
} sonde_walks SEC(".maps");

// By thread id, as a list of hundreds of threads takes long to search.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 4096);
  __type(key, int);
  __type(value, __u64);
} sonde_states SEC(".maps");

// What a walk has to remember. The verifier forgets it, and so need not follow each way through the loops.
struct Walking {
  struct FrameWalk walk;
  __u64 thread_pointer;
  __u64 first_thread, thread, last_slot;
  __u64 frame, array_end;
  __u64 salt;
  __u32 has_new_function;
  __u64 frame_words[max_frame_size / 8];
  struct FramesRecord record;
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct Walking);
} sonde_walking SEC(".maps");

__u32 seen_functions[1 << seen_function_bits];

static __always_inline struct Walking* own_walking(void) {
  const __u32 first = 0;
  return bpf_map_lookup_elem(&sonde_walking, &first);
}

static __always_inline __u64 user_word(__u64 address) {
  __u64 word;
  bpf_probe_read_user(&word, sizeof word, (const void*)address);  // It gives 0 if it fails.
  return word;
}

static __always_inline __u64 mix(__u64 word) { return word * 0x9e3779b97f4a7c15; }

#define FOLLOW(path, address) follow_path(offsetof(struct FrameWalk, path), address)
__noinline long follow_path(__u64 place, __u64 address) {
  struct Walking* walking = own_walking();
  if (!walking || place > sizeof(struct FrameWalk) - sizeof(struct PointerPath)) return 0;
  const struct PointerPath* path = (const struct PointerPath*)((const char*)&walking->walk + place);
  for (__u32 step = 0; step < max_path_steps && step < path->steps && address != 0; ++step) {
    walking->last_slot = address + path->offsets[step];
    address = user_word(walking->last_slot);
  }
  return (long)address;
}

__noinline int is_own_state(__u64 thread) {
  const struct Walking* walking = own_walking();
  return walking && walking->thread_pointer - FOLLOW(thread_id, thread) < thread_descriptor_size &&
         FOLLOW(top_frame, thread) != 0;
}

// Returns whether the search is over, with `thread` at the one or at null.
__noinline int search_threads(void) {
  struct Walking* walking = own_walking();
  for (int i = 0; walking && i < threads_per_run; ++i) {
    if (walking->thread == 0 || is_own_state(walking->thread)) return 1;
    const __u64 next = walking->walk.next_thread.steps == 0 ? 0 : FOLLOW(next_thread, walking->thread);
    walking->thread = next == walking->first_thread ? 0 : next;
  }
  return 0;
}

__noinline long search_group(__u64 group) {
  struct Walking* walking = own_walking();
  if (!walking) return 0;
  walking->thread = walking->first_thread = FOLLOW(first_thread, group);
  for (int run = 0; run < max_walked_threads / threads_per_run; ++run) {
    if (search_threads()) return (long)walking->thread;
  }
  return 0;
}

__noinline long find_thread_state(int tid) {
  const struct Walking* walking = own_walking();
  if (!walking) return 0;
  const struct FrameWalk* walk = &walking->walk;
  const __u64* known = walk->has_thread_list ? bpf_map_lookup_elem(&sonde_states, &tid) : NULL;
  const __u64 last = known ? *known : 0;
  if (last != 0 && is_own_state(last)) return (long)last;
  const __u64 first = FOLLOW(from_root, walk->root + (walk->is_thread_local ? walking->thread_pointer : 0));
  if (!walk->has_thread_list) return (long)first;
  __u64 group = first;
  for (int i = 0; i < max_walked_groups && group != 0; ++i) {
    const __u64 thread = search_group(group);
    if (thread != 0) {
      bpf_map_update_elem(&sonde_states, &tid, &thread, BPF_ANY);
      return (long)thread;
    }
    group = walk->next_group.steps == 0 ? 0 : FOLLOW(next_group, group);
    if (group == first) break;
  }
  return 0;
}

enum { frame_copied, frames_ended, frames_cut };

static __always_inline __u64 frame_word(const struct Walking* walking, __u32 offset) {
  return walking->frame_words[offset / 8 % (max_frame_size / 8)];
}

// A read that faults takes as long as twenty that do not, and many frames have a null or a small constant here.
__noinline long word_behind(__u64 pointer, long offset) {
  const __u64 first_page_end = 4096;
  return pointer < first_page_end ? 0 : (long)user_word((pointer & ~3ULL) + offset);
}

__noinline int copy_frame(__u64 index) {
  struct Walking* walking = own_walking();
  if (!walking || index >= frames_per_record) return frames_cut;
  if (walking->frame == 0 || walking->frame >= walking->array_end) return frames_ended;
  const struct FrameWalk* walk = &walking->walk;
  const __u64 size = walk->frame_size;
  if (size > max_frame_size || bpf_probe_read_user(walking->frame_words, size, (const void*)walking->frame) != 0)
    return frames_cut;
  struct CopiedFrame* frame = &walking->record.frames[index];
  frame->address = walking->frame;
  for (__u32 i = 0; i < copied_frame_words && i < walk->word_count; ++i) {
    __u64 value = frame_word(walking, walk->words[i].offset);
    if (walk->words[i].indirections > 0) value = word_behind(value, walk->words[i].inner_offset);
    if (walk->words[i].indirections > 1) value = word_behind(value, walk->words[i].second_offset);
    frame->words[i] = value;
  }
  walking->frame = walk->stride != 0 ? walking->frame + walk->stride : frame_word(walking, walk->caller_offset);
  walking->record.count = index + 1;

  const __u64 hash = mix(frame->words[0] ^ walking->salt ^ (walk->has_second_key_word ? mix(frame->words[1]) : 0));
  __u32* seen = &seen_functions[hash >> (64 - seen_function_bits)];
  if (*seen != (__u32)(hash >> 16)) {
    *seen = hash >> 16;
    walking->has_new_function = 1;
  }
  return frame_copied;
}

// Fills the record with the next frames.
__noinline int copy_some_frames(void) {
  struct Walking* walking = own_walking();
  if (!walking) return frames_cut;
  walking->record.count = 0;
  for (int index = 0; index < frames_per_record; ++index) {
    const int outcome = copy_frame(index);
    if (outcome != frame_copied) return outcome;
  }
  return walking->frame == 0 || walking->frame >= walking->array_end ? frames_ended : frame_copied;
}

// Returns whether the thread is running a script. Inlined, as Linux 6.1 lets calls nest only eight deep.
static __always_inline int start_walk(int tid) {
  const __u64 state = find_thread_state(tid);
  struct Walking* walking = own_walking();
  if (!walking || state == 0) return 0;
  walking->array_end = walking->walk.stride != 0 ? FOLLOW(array_start, state) + 8 * FOLLOW(array_words, state) : ~0ULL;
  walking->frame = FOLLOW(top_frame, state);
  walking->record.top_slot = walking->last_slot;
  walking->has_new_function = 0;
  return walking->frame != 0;
}
