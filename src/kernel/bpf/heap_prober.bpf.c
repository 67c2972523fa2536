// Samples the allocations of a running process, from probes on its allocator's functions.
#include "kernel/bpf/heap_prober_types.h"
#include "kernel/bpf/tasks.h"

const volatile struct HeapProberConstants constants = {};

struct OpenCall {
  __u64 kind, started, sp, size;
  __u64 argument;  // The old block, or where the new one's address goes.
};

struct HeldBlock {
  __u64 process, address;
};

struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 1 << 14);
  __type(key, __u64);
  __type(value, struct OpenCall);
} sonde_calls SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1 << 20);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, struct HeldBlock);
  __type(value, __u8);
} sonde_held SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct HeapProberTotals);
} sonde_totals SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, 1);
  __type(key, __u32);
  __array(
      values, struct {
        __uint(type, BPF_MAP_TYPE_RINGBUF);
        __uint(max_entries, 1 << 16);
      });
} sonde_ring SEC(".maps");

#if defined(SONDE_FOR_x86_64)
#define ARGUMENT(r, n) ((n) == 0 ? (r)->di : (n) == 1 ? (r)->si : (n) == 2 ? (r)->dx : (r)->cx)
#define RESULT(r) ((r)->ax)
#else
#define ARGUMENT(r, n) ((r)->x[n])
#define RESULT(r) ((r)->x[0])
#endif

static __always_inline void* only_value(void* map) {
  const __u32 only = 0;
  return bpf_map_lookup_elem(map, &only);
}

#define COUNT(field, amount)                                     \
  do {                                                           \
    struct HeapProberTotals* totals = only_value(&sonde_totals); \
    if (totals) __sync_fetch_and_add(&totals->field, amount);    \
  } while (0)

static __always_inline struct HeldBlock own_block(__u64 address) {
  return (struct HeldBlock){bpf_get_current_pid_tgid() >> 32, address};
}

static __always_inline __u64 wakeup_for(void* ring) {
  return bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > bpf_ringbuf_query(ring, BPF_RB_RING_SIZE) / 8
             ? BPF_RB_FORCE_WAKEUP
             : BPF_RB_NO_WAKEUP;
}

__noinline int send_release(__u64 address, __u64 length, __u64 time) {
  const struct HeldBlock block = own_block(address);
  if (length == 0 && (!bpf_map_lookup_elem(&sonde_held, &block) || bpf_map_delete_elem(&sonde_held, &block) != 0))
    return 0;
  void* ring = only_value(&sonde_ring);
  struct StackSample* release = ring ? bpf_ringbuf_reserve(ring, offsetof(struct StackSample, registers), 0) : NULL;
  if (!release) {
    COUNT(lost, 1);
    return 0;
  }
  struct task_struct* task = bpf_get_current_task_btf();
  release->kind = sample_of_release;
  release->pid = task_id(BPF_CORE_READ(task, group_leader), constants.pid_namespace);
  release->time = time;
  release->address = address;
  release->size = length;
  bpf_ringbuf_submit(release, wakeup_for(ring));
  return 0;
}

static __always_inline bool send_with_room(void* ring, __u64 address, __u64 size, __u64 period, __u64 room) {
  struct StackSample* sample = bpf_ringbuf_reserve(ring, sizeof *sample + room, 0);
  if (!sample) return false;
  sample->kind = sample_of_allocation;
  sample->time = bpf_ktime_get_ns();
  sample->address = address;
  sample->size = size;
  sample->period = period;
  sample->kernel_frame_count = 0;
  sample_user_stack(bpf_get_current_task_btf(), constants.pid_namespace, sample, room);
  bpf_ringbuf_submit(sample, wakeup_for(ring));
  return true;
}

__noinline int send_allocation(__u64 address, __u64 size, __u64 period) {
  enum { small_stack_size = 8 << 10 };
  struct task_struct* task = bpf_get_current_task_btf();
  struct ThreadPointers at;
  read_pointers(task, &at);
  void* ring = only_value(&sonde_ring);
  if (!ring) return 0;
  const bool is_sent = stack_top(task, &at) - at.sp <= small_stack_size
                           ? send_with_room(ring, address, size, period, small_stack_size)
                           : send_with_room(ring, address, size, period, probed_heap_stack_size);
  if (!is_sent) COUNT(lost, 1);
  return 0;
}

SEC("kprobe")
int sonde_enter_allocator(const struct Registers* context) {
  enum { anonymous = 0x20, of_stack = 0x20000, writable = 2, longest_call = 1000 * 1000 * 1000 };
  const __u64 kind = bpf_get_attach_cookie((void*)context), thread = bpf_get_current_pid_tgid();
  const __u64 now = bpf_ktime_get_ns();
  const __u64 first = ARGUMENT(context, 0), second = ARGUMENT(context, 1), third = ARGUMENT(context, 2),
              fourth = ARGUMENT(context, 3);
  // What the allocator calls is its own affair.
  const struct OpenCall* outer = bpf_map_lookup_elem(&sonde_calls, &thread);
  if (outer && context->sp <= outer->sp && now - outer->started < longest_call) return 0;
  if (kind == call_of_free || kind == call_of_munmap) {
    COUNT(releases, 1);
    return send_release(first, kind == call_of_munmap ? second : 0, now);
  }
  if (kind == call_of_mmap &&
      ((fourth & (anonymous | of_stack)) != anonymous || !(third & writable) || second < constants.interval))
    return 0;
  const __u64 size = kind == call_of_malloc           ? first
                     : kind == call_of_calloc         ? first * second
                     : kind == call_of_posix_memalign ? third
                                                      : second;
  const struct OpenCall call = {kind, now, context->sp, size, first};
  bpf_map_update_elem(&sonde_calls, &thread, &call, BPF_ANY);
  return 0;
}

SEC("kprobe")
int sonde_leave_allocator(const struct Registers* context) {
  const __u64 thread = bpf_get_current_pid_tgid();
  const struct OpenCall* open = bpf_map_lookup_elem(&sonde_calls, &thread);
  if (!open || context->sp != open->sp + pushed_by_call) return 0;
  const struct OpenCall call = *open;
  bpf_map_delete_elem(&sonde_calls, &thread);
  COUNT(allocations, 1);
  COUNT(nanoseconds_in_allocations, bpf_ktime_get_ns() - call.started);

  __u64 address = RESULT(context);
  if (call.kind == call_of_posix_memalign &&
      ((int)address != 0 || bpf_probe_read_user(&address, sizeof address, (const void*)call.argument) != 0))
    return 0;
  if (call.kind == call_of_realloc && (address != 0 || call.size == 0)) send_release(call.argument, 0, call.started);
  if (address == 0 || address == -1ULL) return 0;
  if (call.size < constants.interval && bpf_get_prandom_u32() * constants.interval >> 32 >= call.size) return 0;
  const struct HeldBlock block = own_block(address);
  const __u8 nothing = 0;
  if (call.kind != call_of_mmap && bpf_map_update_elem(&sonde_held, &block, &nothing, BPF_ANY) != 0) {
    COUNT(lost, 1);
    return 0;
  }
  return send_allocation(address, call.size, call.size < constants.interval ? constants.interval : call.size);
}
