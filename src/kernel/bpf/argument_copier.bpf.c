// Copies what the arguments of system calls point to. kernel/argument_copier.h says how the samples are ordered.
#include "kernel/bpf/argument_copier_types.h"
#include "kernel/bpf/common.h"

enum { argument_count = 6, max_path_bytes = 4096, max_struct_bytes = 128 /* As of any socket address. */ };

struct Call {
  __u64 arguments[argument_count];
  __u32 number;
  __u32 pending;  // A bit for each copy that is left for the exit.
};

struct Workspace {
  struct Call call;
  struct CopyHeader header;
  char bytes[max_path_bytes];
};

const volatile struct CopierConstants constants = {};

// By the call's number. Those in use come first.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __type(key, __u32);
  __uint(value_size, copies_per_call * sizeof(struct ArgumentCopy));
} sonde_copies SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(key_size, sizeof(int));
  __uint(value_size, sizeof(int));
} sonde_outputs SEC(".maps");

// A set, of the ids of the first processes and the addresses of the tasks that they started.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __type(key, __u64);
  __type(value, __u64);
} sonde_tasks SEC(".maps");

// Calls with copies pending, by the address of the task.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 8192);
  __type(key, __u64);
  __type(value, struct Call);
} sonde_calls SEC(".maps");

// One for entries and one for exits, as a program's stack has only 512 bytes.
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 2);
  __type(key, __u32);
  __type(value, struct Workspace);
} sonde_workspace SEC(".maps");

#if defined(SONDE_FOR_x86_64)
static __always_inline bool is_32_bit(const struct Registers* registers) {
  __u16 cs;
  bpf_probe_read_kernel(&cs, sizeof cs, &registers->cs);
  return cs == 0x23;
}

static __always_inline void read_arguments(__u64* to, const struct Registers* registers, bool are_32_bit) {
  struct Registers r;
  bpf_probe_read_kernel(&r, offsetof(struct Registers, orig_ax), registers);
  const __u64 wide[] = {r.di, r.si, r.dx, r.r10, r.r8, r.r9};
  const __u32 narrow[] = {r.bx, r.cx, r.dx, r.si, r.di, r.bp};
#pragma unroll
  for (int i = 0; i < argument_count; ++i) to[i] = are_32_bit ? narrow[i] : wide[i];
}
#else
static __always_inline bool is_32_bit(const struct Registers* registers) {
  __u64 pstate;
  bpf_probe_read_kernel(&pstate, sizeof pstate, &registers->pstate);
  return pstate & 0x10;
}

static __always_inline void read_arguments(__u64* to, const struct Registers* registers, bool are_32_bit) {
  bpf_probe_read_kernel(to, argument_count * sizeof *to, registers->x);
#pragma unroll
  for (int i = 0; i < argument_count && are_32_bit; ++i) to[i] = (__u32)to[i];
}
#endif

static __always_inline bool is_followed(__u64 task) {
  if (constants.follows_all || bpf_map_lookup_elem(&sonde_tasks, &task)) return true;
  __u64 pid;
  if (constants.pid_namespace_inode) {
    struct bpf_pidns_info ids;  // All 0 for a task of another namespace.
    bpf_get_ns_current_pid_tgid(constants.pid_namespace_device, constants.pid_namespace_inode, &ids, sizeof ids);
    pid = ids.tgid;
  } else {
    pid = bpf_get_current_pid_tgid() >> 32;
  }
  return bpf_map_lookup_elem(&sonde_tasks, &pid);
}

static __always_inline __u64 argument_of(const struct Call* call, __u64 index) {
  barrier_var(index);  // Or clang checks a copy of it, which tells the verifier nothing.
  return index < argument_count ? call->arguments[index] : 0;
}

// Returns how many of the workspace's bytes it filled, or a negative errno.
static __always_inline long read_target(struct Workspace* space, const struct ArgumentCopy* copy) {
  const void* target = (const void*)argument_of(&space->call, copy->argument);
  if (copy->extent == copy_string) return bpf_probe_read_user_str(space->bytes, sizeof space->bytes, target);

  const __u64 next = argument_of(&space->call, copy->argument + 1);
  __u32 claimed = copy->extent == copy_fixed_size ? copy->size : next;
  if (copy->extent == copy_size_behind_next) bpf_probe_read_user(&claimed, sizeof claimed, (const void*)next);
  __u64 size = claimed;
  barrier_var(size);
  if (size > max_struct_bytes) size = max_struct_bytes;
  const long error = bpf_probe_read_user(space->bytes, size, target);
  return error ? error : (long)size;
}

// An errno in place of the size is sent as 0.
static __always_inline void send_copy(void* context, struct Workspace* space, const struct ArgumentCopy* copy,
                                      __u64 size) {
  barrier_var(size);
  if (size > sizeof space->bytes) size = 0;
  space->header = (struct CopyHeader){space->call.number, copy->argument, size};
  bpf_perf_event_output(context, &sonde_outputs, BPF_F_CURRENT_CPU, &space->header, sizeof space->header + size);
}

static __always_inline struct Workspace* workspace(__u32 index) {
  return bpf_map_lookup_elem(&sonde_workspace, &index);
}

static __always_inline const struct ArgumentCopy* copies_of(__u32 number) {
  return bpf_map_lookup_elem(&sonde_copies, &number);
}

// The tracepoint's arguments are the registers and the number of the call.
SEC("raw_tp/sys_enter")
int sonde_sys_enter(struct bpf_raw_tracepoint_args* context) {
  const struct Registers* registers = (const void*)context->args[0];
  __u64 number = context->args[1];
  if (number >= call_numbers) return 0;
  if (is_32_bit(registers)) number += call_numbers;
  const struct ArgumentCopy* copies = copies_of(number);
  if (!copies || copies->extent == copy_nothing) return 0;
  const __u64 task = bpf_get_current_task();
  struct Workspace* space = workspace(0);
  if (!space || !is_followed(task)) return 0;

  read_arguments(space->call.arguments, registers, number >= call_numbers);
  space->call.number = number;
  space->call.pending = 0;
#pragma unroll
  for (int slot = 0; slot < copies_per_call; ++slot) {
    const struct ArgumentCopy* copy = &copies[slot];
    if (copy->extent == copy_nothing || !argument_of(&space->call, copy->argument)) continue;
    const long size = copy->at_exit ? -1 : read_target(space, copy);
    if (size < 0) {
      space->call.pending |= 1 << slot;
    } else {
      send_copy(context, space, copy, size);
    }
  }
  if (space->call.pending) bpf_map_update_elem(&sonde_calls, &task, &space->call, BPF_ANY);
  return 0;
}

SEC("raw_tp/sys_exit")
int sonde_sys_exit(void* context) {
  const __u64 task = bpf_get_current_task();
  const struct Call* call = bpf_map_lookup_elem(&sonde_calls, &task);
  if (!call) return 0;
  struct Workspace* space = workspace(1);
  if (!space) return 0;
  space->call = *call;
  bpf_map_delete_elem(&sonde_calls, &task);

  const struct ArgumentCopy* copies = copies_of(space->call.number);
  if (!copies) return 0;
#pragma unroll
  for (int slot = 0; slot < copies_per_call; ++slot) {
    if (space->call.pending & 1 << slot) send_copy(context, space, &copies[slot], read_target(space, &copies[slot]));
  }
  return 0;
}

// The tracepoint's arguments are the parent and the child.
SEC("raw_tp/sched_process_fork")
int sonde_fork(struct bpf_raw_tracepoint_args* context) {
  const __u64 child = context->args[1];
  if (is_followed(bpf_get_current_task())) bpf_map_update_elem(&sonde_tasks, &child, &child, BPF_ANY);
  return 0;
}

SEC("raw_tp/sched_process_exit")
int sonde_task_end(void* context) {
  const __u64 task = bpf_get_current_task();
  bpf_map_delete_elem(&sonde_tasks, &task);
  return 0;
}
