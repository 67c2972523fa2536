// Times calls, from probes at their entries and exits. It lets the kernel write a sample only at the exit of a slow
// call, or of one of a few others with which those are compared.
#include "kernel/bpf/call_timer_types.h"
#include "kernel/bpf/tasks.h"

const volatile struct CallTimerConstants constants = {};

struct CallPlace {
  __u32 process, function;
  __u64 owner;  // A thread or a goroutine, or 0.
  __u64 depth;
};

struct OpenCall {
  __u64 start;  // 0 once it has ended.
  __u64 return_address;
};

// Places stay for the next call, as adding and deleting one would cost more than all else here.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 1 << 17);
  __type(key, struct CallPlace);
  __type(value, struct OpenCall);
} sonde_calls SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 1 << 14);
  __type(key, struct CallPlace);
  __type(value, __u64);
} sonde_depths SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __type(key, __u32);
  __type(value, struct CallTotals);
} sonde_totals SEC(".maps");

// Probes in the kernel are hit by every process.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __type(key, int);
  __type(value, __u8);
} sonde_processes SEC(".maps");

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

static __always_inline struct CallProbeCookie cookie_of(const struct Registers* context) {
  const union {
    __u64 word;
    struct CallProbeCookie fields;
  } cookie = {bpf_get_attach_cookie((void*)context)};
  return cookie.fields;
}

static __always_inline __u64 user_word(__u64 address) {
  __u64 word = 0;
  bpf_probe_read_user(&word, sizeof word, (const void*)address);
  return word;
}

#if defined(SONDE_FOR_x86_64)
#define GOROUTINE(r) ((r)->r14)
#define PROGRAM_COUNTER(r) ((r)->ip)
#define RETURN_ADDRESS(r, entry_sp) user_word(entry_sp)
#else
#define GOROUTINE(r) ((r)->x[28])
#define PROGRAM_COUNTER(r) ((r)->pc)
#define RETURN_ADDRESS(r, entry_sp) ((r)->x[30] << 16 >> 16)  // Without its signature.
#endif

static __always_inline bool is_followed(void) {
  enum { max_generations = 8 };
  struct task_struct* task = bpf_get_current_task_btf();
  for (int generation = 0; !constants.follows_all_threads; ++generation) {
    const int pid = task_id(BPF_CORE_READ(task, group_leader), constants.pid_namespace);
    if (bpf_map_lookup_elem(&sonde_processes, &pid)) return true;
    if (generation == max_generations) return false;
    task = BPF_CORE_READ(task, real_parent);
  }
  return true;
}

// `step` is 1 at a start and -1 at an end.
static __always_inline struct CallPlace place_of(const struct Registers* context, struct CallProbeCookie probe,
                                                 __u64 entry_sp, int step) {
  const __u64 thread = bpf_get_current_pid_tgid();
  struct CallPlace place = {thread >> 32, probe.function, 0, entry_sp};
  if (probe.key == by_goroutine) {
    place.owner = GOROUTINE(context);
    place.depth = user_word(place.owner + sizeof(__u64)) - entry_sp;
  } else if (probe.key == by_thread) {
    place.owner = thread;
    place.depth = 0;
    const __u64* known = bpf_map_lookup_elem(&sonde_depths, &place);
    const __u64 before = known ? *known : 0, after = step > 0 ? before + 1 : before - (before > 0);
    bpf_map_update_elem(&sonde_depths, &place, &after, BPF_ANY);
    place.depth = step > 0 ? after : before;
  }
  return place;
}

static __always_inline bool has_return_address(struct CallProbeCookie probe) {
  return probe.key == by_stack || probe.key == by_goroutine;
}

SEC("kprobe")
int sonde_enter_call(const struct Registers* context) {
  const struct CallProbeCookie probe = cookie_of(context);
  const __u32 function = probe.function;
  struct CallTotals* totals = bpf_map_lookup_elem(&sonde_totals, &function);
  if (!totals || (probe.key == by_kernel_stack && !is_followed())) return 0;
  const __u64 entry_sp = context->sp + probe.frame_size;
  const struct CallPlace place = place_of(context, probe, entry_sp, 1);
  struct OpenCall call = {0, has_return_address(probe) ? RETURN_ADDRESS(context, entry_sp) : 0};
  struct OpenCall* earlier = bpf_map_lookup_elem(&sonde_calls, &place);
  if (probe.loops_to_entry && earlier && earlier->start != 0 && earlier->return_address == call.return_address)
    return 0;
  __sync_fetch_and_add(&totals->calls, 1);
  call.start = bpf_ktime_get_ns();
  if (earlier) *earlier = call;
  if (!earlier) bpf_map_update_elem(&sonde_calls, &place, &call, BPF_ANY);
  return 0;
}

// After a burst, one in each `gap`. The gap grows with the count, so that a long run needs little more room than a
// short.
static __always_inline bool takes_allowance(__u64* count, __u64* paid_until, __u64 now, __u64 gap, __u64 burst) {
  if (*paid_until > now + burst * gap) return false;
  *paid_until = (*paid_until > now ? *paid_until : now) + gap * (1 + *count / (16 * burst));
  ++*count;
  return true;
}

// The threshold settles where it is passed once in 50 calls. Threads that race here lose no more than a step.
static __always_inline bool is_slow(struct CallTotals* totals, __u64 length) {
  enum { rise = 16, fall = 49 * rise };
  if (constants.slow_threshold != 0) return length >= constants.slow_threshold;
  const __u64 scaled = length * fall, threshold = totals->threshold != 0 ? totals->threshold : scaled / 64;
  totals->threshold = scaled > threshold ? threshold + threshold / rise + 1 : threshold - threshold / fall;
  return scaled > threshold;
}

SEC("kprobe")
int sonde_leave_call(const struct Registers* context) {
  enum { millisecond = 1000 * 1000 };
  const __u64 now = bpf_ktime_get_ns();
  const struct CallProbeCookie probe = cookie_of(context);
  const __u32 function = probe.function, only = 0;
  const __u64 entry_sp = context->sp - (probe.has_returned ? pushed_by_call : 0);
  const struct CallPlace place = place_of(context, probe, entry_sp, -1);
  struct OpenCall* open = bpf_map_lookup_elem(&sonde_calls, &place);
  struct CallTotals* totals = bpf_map_lookup_elem(&sonde_totals, &function);
  if (!open || open->start == 0 || !totals) return 0;
  const struct OpenCall call = *open;
  const __u64 pc = PROGRAM_COUNTER(context);
  if (has_return_address(probe) && call.return_address != (probe.has_returned ? pc : RETURN_ADDRESS(context, entry_sp)))
    return 0;
  open->start = 0;

  const __u64 length = now - call.start;
  __u64 bucket = latency_bucket_of(length);
  asm volatile("" : "+r"(bucket));
  if (bucket < latency_bucket_count) __sync_fetch_and_add(&totals->buckets[bucket], 1);
  __sync_fetch_and_add(&totals->nanoseconds, length);
  const bool is_longest = length > totals->longest, was_slow = is_slow(totals, length);
  if (is_longest) totals->longest = length;
  if (probe.keeps_no_calls) return 0;
  const bool is_drawn = takes_allowance(&totals->drawn, &totals->drawn_paid_until, now, 5 * millisecond, 200);
  if (!is_drawn && !is_longest &&
      !(was_slow && takes_allowance(&totals->slow, &totals->slow_paid_until, now, millisecond, 300)))
    return 0;
  struct KeptCall kept = {call.start,     now,      task_id(bpf_get_current_task_btf(), constants.pid_namespace),
                          probe.function, is_drawn, !probe.has_returned};
  void* ring = bpf_map_lookup_elem(&sonde_ring, &only);
  return ring && bpf_ringbuf_output(ring, &kept, sizeof kept, BPF_RB_NO_WAKEUP) == 0;
}
