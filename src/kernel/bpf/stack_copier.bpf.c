// Runs just before a sample is written, and copies the live part of the thread's stack into a ring, with its script
// frames if it has any.
//
// Functions that are not static are verified once each, whoever calls them, which is what keeps loading quick.
#include "kernel/bpf/common.h"
#include "kernel/bpf/frame_walker.h"
#include "kernel/bpf/stack_copier_types.h"
#include "kernel/bpf/tasks.h"

enum {
  pages_per_run = 32,
  max_runs = 64,
  room_for_ends = 64 << 10,
  seen_program_bits = 12,
};

const volatile struct StackCopierConstants constants = {};

// One for each CPU, as a reservation fails in an NMI if another CPU is making one.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __type(key, __u32);
  __array(
      values, struct {
        __uint(type, BPF_MAP_TYPE_RINGBUF);
        __uint(max_entries, 1 << 16);
      });
} sonde_rings SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 1024);
  __type(key, int);
  __type(value, struct SkippedRange);
} sonde_skipped SEC(".maps");

static __always_inline void* own_ring(void) {
  const __u32 index = bpf_get_smp_processor_id() % constants.ring_count;
  return bpf_map_lookup_elem(&sonde_rings, &index);
}

static __always_inline int thread_id(struct task_struct* task) { return task_id(task, constants.pid_namespace); }

enum { page_copied, page_missing, page_has_no_room };

__noinline int copy_page(int tid, __u64 started, __u64 sp, __u64 index) {
  void* ring = own_ring();
  if (!ring || bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) + room_for_ends > constants.ring_size)
    return page_has_no_room;
  struct StackPageRecord* record = bpf_ringbuf_reserve(ring, sizeof *record, 0);
  if (!record) record = bpf_ringbuf_reserve(ring, sizeof *record, 0);
  if (!record) return page_has_no_room;
  record->header = (struct StackRecordHeader){stack_record_page, tid, started, sp};
  record->index = index;
  const __u64 address = (sp / copied_page_size + index) * copied_page_size;
  if (bpf_probe_read_user(record->bytes, sizeof record->bytes, (const void*)address) != 0) {
    bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
    return page_missing;
  }
  bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
  return page_copied;
}

// A page can be missing from the middle of a stack, if an array there was never touched.
__noinline int copy_run(int tid, __u64 started, __u64 sp, __u64 first, __u64 count) {
  for (__u64 i = 0; i < pages_per_run && i < count; ++i) {
    if (copy_page(tid, started, sp, first + i) == page_has_no_room) return page_has_no_room;
  }
  return page_copied;
}

__noinline int copy_range(int tid, __u64 started, __u64 sp, __u64 first, __u64 count) {
  for (__u64 done = 0; done < (__u64)max_runs * pages_per_run && done < count; done += pages_per_run) {
    if (copy_run(tid, started, sp, first + done, count - done) == page_has_no_room) return page_has_no_room;
  }
  return page_copied;
}

// Returns a StackCopyEnd, as does the next.
__noinline int copy_unknown_stack(int tid, __u64 started, __u64 sp) {
  for (__u64 index = 0; index < unknown_stack_size / copied_page_size; ++index) {
    const int outcome = copy_page(tid, started, sp, index);
    if (outcome != page_copied) return outcome == page_missing ? stack_end_unknown_top : stack_end_no_room;
  }
  return stack_end_unknown_top;
}

static __always_inline bool holds(__u64 slot, __u64 value) {
  __u64 word;
  return bpf_probe_read_user(&word, sizeof word, (const void*)slot) == 0 && word == value;
}

static __always_inline int copy_stack(int tid, __u64 started, __u64 sp, __u64 top, __u32* has_skipped) {
  const __u64 first = sp / copied_page_size, live = (top - 1) / copied_page_size + 1 - first;
  __u64 inner = live, outer = 0;  // The pages before and after those that are skipped.
  const struct SkippedRange* range = bpf_map_lookup_elem(&sonde_skipped, &tid);
  if (range && sp <= range->inner_slot && range->end < top && holds(range->inner_slot, range->inner_value) &&
      holds(range->outer_slot, range->outer_value)) {
    inner = range->start / copied_page_size + 1 - first;
    outer = live - (range->end / copied_page_size - first);
    *has_skipped = 1;
  }
  const bool fits = inner + outer <= constants.max_pages;
  if (copy_range(tid, started, sp, 0, inner < constants.max_pages ? inner : constants.max_pages) == page_has_no_room ||
      (fits && copy_range(tid, started, sp, live - outer, outer) == page_has_no_room)) {
    return stack_end_no_room;
  }
  return fits ? stack_end_top : stack_end_size_limit;
}

// Returns the next, further out.
__noinline long send_probed_return(int tid, __u64 started, __u64 sp, __u64 address, __u64 trampoline) {
  const struct return_instance* instance = (const struct return_instance*)address;
  const struct ProbedReturnRecord record = {{stack_record_probed_return, tid, started, sp},
                                            BPF_CORE_READ(instance, stack) + pushed_by_call,
                                            BPF_CORE_READ(instance, orig_ret_vaddr),
                                            trampoline};
  void* ring = own_ring();
  if (ring) bpf_ringbuf_output(ring, (void*)&record, sizeof record, BPF_RB_NO_WAKEUP);
  return (long)BPF_CORE_READ(instance, next);
}

// Returns frame_copied while there are more.
__noinline int send_some_frames(void) {
  const int outcome = copy_some_frames();
  struct Walking* walking = own_walking();
  void* ring = own_ring();
  if (!walking || !ring) return frames_cut;
  walking->record.is_last = outcome == frames_ended;
  const __u64 size = offsetof(struct FramesRecord, frames) + walking->record.count * sizeof(struct CopiedFrame);
  if (size > sizeof walking->record || bpf_ringbuf_output(ring, &walking->record, size, BPF_RB_NO_WAKEUP) != 0)
    return frames_cut;
  return outcome;
}

// Returns whether one of them is of a function that has not been sent before.
__noinline int send_frames(int tid) {
  if (!start_walk(tid)) return 0;
  for (int sent = 0; sent < max_copied_frames && send_some_frames() == frame_copied;) sent += frames_per_record;
  const struct Walking* walking = own_walking();
  return walking && walking->has_new_function;
}

static __always_inline bool send_script(struct task_struct* task, const struct WalkedProgram* program,
                                        const struct StackRecordHeader* header, __u64 thread_pointer) {
  struct Walking* walking = own_walking();
  if (!walking) return false;
  bpf_probe_read_kernel(&walking->walk, sizeof walking->walk, &program->walk);
  walking->thread_pointer = thread_pointer;
  walking->record.header = *header;
  walking->record.pid = thread_id(BPF_CORE_READ(task, group_leader));
  walking->record.program = program->number;
  walking->salt = (__u64)walking->record.pid << 40;
  bpf_probe_read_kernel(&walking->record.saved_register, sizeof(__u64),
                        (const __u64*)bpf_task_pt_regs(task) + program->walk.saved_register);
  return send_frames(header->tid);
}

__u32 seen_programs[1 << seen_program_bits];

// The recorder looks at mappings only now and then, and a script may be over by then. Its first samples can be from
// before the interpreter's library is loaded.
__noinline int tell_of_new_program(__u64 start_stack) {
  enum { count_mask = 15, first_telling = 2, second_telling = 12 };
  const __u64 hash = mix(start_stack);
  __u32* seen = &seen_programs[hash >> (64 - seen_program_bits)];
  const __u32 mark = (__u32)(hash >> 16) & ~count_mask;
  const __u32 count = (*seen & ~count_mask) == mark ? *seen & count_mask : 0;
  if (count > second_telling) return 0;
  *seen = mark | (count + 1);
  struct StackRecordHeader record = {stack_record_new_program, 0, 0, start_stack};
  void* ring = own_ring();
  if (ring && (count == first_telling || count == second_telling))
    bpf_ringbuf_output(ring, &record, sizeof record, BPF_RB_FORCE_WAKEUP);
  return 0;
}

enum { drop_sample, keep_sample };

static __always_inline const struct WalkedProgram* walk_of(struct task_struct* task) {
  const struct mm_struct* memory = BPF_CORE_READ(task, mm);
  const struct ProgramKey key = {BPF_CORE_READ(memory, start_code), BPF_CORE_READ(memory, end_code),
                                 BPF_CORE_READ(memory, start_stack)};
  return bpf_map_lookup_elem(&sonde_walks, &key);
}

__noinline int send_own_stack(void) {
  struct task_struct* task = bpf_get_current_task_btf();
  void* ring = own_ring();
  if (!ring || !BPF_CORE_READ(task, mm)) return keep_sample;
  const __u64 started = bpf_ktime_get_ns();
  struct ThreadPointers at;
  read_pointers(task, &at);
  const __u64 top = stack_top(task, &at);
  __u64 probed = bpf_core_field_exists(task->utask) ? (__u64)BPF_CORE_READ(task, utask, return_instances) : 0;
  const struct WalkedProgram* program = walk_of(task);
  if (!program) tell_of_new_program(BPF_CORE_READ(task, mm, start_stack));
  // The sample's own copy holds such a stack.
  if (at.sp == 0 || (top - at.sp <= copied_page_size && probed == 0 && !program)) return keep_sample;
  const int tid = thread_id(task);
  if (tid == 0) return keep_sample;

  __u32 has_skipped = 0;
  const int end =
      top == 0 ? copy_unknown_stack(tid, started, at.sp) : copy_stack(tid, started, at.sp, top, &has_skipped);
  if (bpf_core_field_exists(task->utask) && probed != 0) {
    const __u64 trampoline = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
    for (int i = 0; i < max_probed_returns && probed != 0; ++i)
      probed = send_probed_return(tid, started, at.sp, probed, trampoline);
  }
  const struct StackRecordHeader of_frames = {stack_record_frames, tid, started, at.sp};
  const bool has_new_function = program && send_script(task, program, &of_frames, at.thread);
  const struct StackEndRecord record = {
      {stack_record_end, tid, started, at.sp}, at.pc, bpf_ktime_get_ns(), end, has_skipped};
  const bool is_filling = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > constants.ring_size / 16;
  bpf_ringbuf_output(ring, (void*)&record, sizeof record,
                     is_filling || has_new_function ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
  return keep_sample;
}

SEC("perf_event")
int sonde_copy_stack(void* context) { return send_own_stack(); }

#include "kernel/bpf/wait_chooser.h"
