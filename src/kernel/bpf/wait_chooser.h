// The part of stack_copier.bpf.c for --off-cpu. A sample at each switch costs several microseconds, so a thread that
// waits often only has its stack set aside. When the wait ends, the stack is sent if the wait was long, or if the
// thread's short waits have added up to a long one. A waker's stack is sent only for such waits.
#pragma once

enum { allowed_burst = 1000, time_per_allowed_wait = 10 * 1000 * 1000 };

struct WaitSample {
  struct StackSample sample;
  char stack[wait_stack_size];
};

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __type(key, int);
  __type(value, struct WaitingThread);
} sonde_waiters SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __type(key, int);
  __type(value, struct WaitSample);
} sonde_set_aside SEC(".maps");

// The programs that use it run with interrupts off.
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct WaitSample);
} sonde_scratch SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, 1);
  __type(key, __u32);
  __array(
      values, struct {
        __uint(type, BPF_MAP_TYPE_RINGBUF);
        __uint(max_entries, 1 << 16);
      });
} sonde_wait_ring SEC(".maps");

static __always_inline struct WaitSample* own_scratch(void) {
  const __u32 only = 0;
  return bpf_map_lookup_elem(&sonde_scratch, &only);
}

static __always_inline void send_wait_sample(struct WaitSample* wait, __u32 kind, long kernel_bytes) {
  const __u32 only = 0;
  void* ring = bpf_map_lookup_elem(&sonde_wait_ring, &only);
  wait->sample.kind = kind;
  wait->sample.kernel_frame_count = kernel_bytes > 0 ? (__u64)kernel_bytes / sizeof(__u64) : 0;
  __u64 size = sizeof wait->sample + wait->sample.stack_size;
  asm volatile("" : "+r"(size));
  if (!ring || size > sizeof *wait) return;
  const bool is_filling = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > bpf_ringbuf_query(ring, BPF_RB_RING_SIZE) / 8;
  bpf_ringbuf_output(ring, wait, size, is_filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

// False if there is no room, or if this copy would be a worse one than the usual.
__noinline int set_stack_aside(int tid) {
  struct task_struct* task = bpf_get_current_task_btf();
  if (walk_of(task) || (bpf_core_field_exists(task->utask) && BPF_CORE_READ(task, utask, return_instances)))
    return false;
  struct WaitSample* wait = bpf_map_lookup_elem(&sonde_set_aside, &tid);
  const struct WaitSample* blank = wait ? NULL : own_scratch();
  if (blank && bpf_map_update_elem(&sonde_set_aside, &tid, blank, BPF_NOEXIST) == 0)
    wait = bpf_map_lookup_elem(&sonde_set_aside, &tid);
  return wait && sample_user_stack(task, constants.pid_namespace, &wait->sample, wait_stack_size);
}

static __always_inline bool has_allowance(const struct WaitingThread* thread, __u64 now) {
  return thread->paid_until <= now + (__u64)allowed_burst * time_per_allowed_wait;
}

SEC("perf_event")
int sonde_begin_wait(void* context) {
  const int tid = thread_id(bpf_get_current_task_btf());
  const __u64 now = bpf_ktime_get_ns();
  struct WaitingThread* thread = bpf_map_lookup_elem(&sonde_waiters, &tid);
  if (!thread) {
    const struct WaitingThread fresh = {};
    if (tid != 0) bpf_map_update_elem(&sonde_waiters, &tid, &fresh, BPF_NOEXIST);
    return send_own_stack();
  }
  thread->since = thread->woken = 0;
  if (has_allowance(thread, now)) {
    // Half of the allowance is back, so another thread may need the room more.
    const bool has_calmed = thread->paid_until < now + (__u64)allowed_burst * time_per_allowed_wait / 2;
    if (has_calmed) bpf_map_delete_elem(&sonde_set_aside, &tid);
    thread->paid_until = (thread->paid_until > now ? thread->paid_until : now) + time_per_allowed_wait;
  } else if (constants.wait_threshold != 0 && set_stack_aside(tid)) {
    thread->since = now;
    return drop_sample;
  }
  return send_own_stack();
}

SEC("tp_btf/sched_switch")
int sonde_end_wait(__u64* arguments) {
  struct task_struct* next = (struct task_struct*)arguments[2];
  const int tid = thread_id(next);
  struct WaitingThread* thread = bpf_map_lookup_elem(&sonde_waiters, &tid);
  if (!thread || thread->since == 0) return 0;
  const __u64 now = bpf_ktime_get_ns(), length = now - thread->since;
  const bool is_long = length >= constants.wait_threshold;
  thread->since = 0;
  if (thread->woken != 0) thread->last_delay = now - thread->woken;
  if (!is_long) {
    thread->unsampled_time += length;
    if (thread->unsampled_time < constants.wait_threshold) return 0;
    thread->unsampled_time -= constants.wait_threshold;
  }
  struct WaitSample* wait = bpf_map_lookup_elem(&sonde_set_aside, &tid);
  if (!wait) return 0;
  wait->sample.time = now;
  send_wait_sample(wait, is_long ? sample_of_long_wait : sample_of_drawn_wait,
                   bpf_get_task_stack(next, wait->sample.kernel_frames, sizeof wait->sample.kernel_frames, 0));
  return 0;
}

// Whether the wait will probably be kept.
static __always_inline bool wants_waker(struct WaitingThread* thread, __u64 now) {
  if (thread->since == 0) return true;
  thread->woken = now;
  return thread->unsampled_time + now - thread->since + 2 * thread->last_delay >= constants.wait_threshold;
}

// One that has yet to wait is known by its process, or by that one's parent.
static __always_inline bool is_recorded(struct task_struct* task, const struct StackSample* ids) {
  const int tid = ids->tid, pid = ids->pid, parent = thread_id(BPF_CORE_READ(task, real_parent));
  return constants.follows_all_threads || bpf_map_lookup_elem(&sonde_waiters, &tid) ||
         bpf_map_lookup_elem(&sonde_waiters, &pid) || bpf_map_lookup_elem(&sonde_waiters, &parent);
}

SEC("tp_btf/sched_waking")
int sonde_wake(__u64* arguments) {
  const int tid = thread_id((struct task_struct*)arguments[0]);
  struct WaitingThread* thread = bpf_map_lookup_elem(&sonde_waiters, &tid);
  if (!thread && (!constants.follows_all_threads || tid == 0)) return 0;
  const __u64 now = bpf_ktime_get_ns();
  struct WaitSample* waker = !thread || wants_waker(thread, now) ? own_scratch() : NULL;
  if (!waker) return 0;
  struct task_struct* task = bpf_get_current_task_btf();
  waker->sample.time = now;
  waker->sample.address = tid;
  waker->sample.pid = thread_id(BPF_CORE_READ(task, group_leader));
  waker->sample.tid = thread_id(task);
  waker->sample.stack_size = 0;
  if (BPF_CORE_READ(task, mm) && is_recorded(task, &waker->sample))
    sample_user_stack(task, constants.pid_namespace, &waker->sample, wait_stack_size);
  send_wait_sample(waker, sample_of_waker,
                   bpf_get_stack(arguments, waker->sample.kernel_frames, sizeof waker->sample.kernel_frames, 0));
  return 0;
}

SEC("tp_btf/sched_process_exit")
int sonde_forget_waiter(__u64* arguments) {
  const int tid = thread_id((struct task_struct*)arguments[0]);
  if (bpf_map_delete_elem(&sonde_waiters, &tid) == 0) bpf_map_delete_elem(&sonde_set_aside, &tid);
  return 0;
}
