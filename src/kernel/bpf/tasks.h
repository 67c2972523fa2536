// A thread's ids, its registers in user space, and where its stack ends.
#pragma once
#include "kernel/bpf/common.h"
#include "kernel/bpf/stack_sample_types.h"

enum {
  unknown_stack_size = 64 << 10,  // For a coroutine's or a signal handler's own stack.
  main_stack_gap = 128 << 20,     // Nothing else is mapped this near to the main stack.
  max_pid_namespaces = 8,
};

struct thread_struct {
  unsigned long fsbase;
  struct {
    unsigned long tp_value;
  } uw;
} KERNEL_STRUCT;
struct xol_area {
  unsigned long vaddr;
} KERNEL_STRUCT;
struct uprobes_state {
  struct xol_area* xol_area;
} KERNEL_STRUCT;
struct mm_struct {
  unsigned long start_code, end_code, start_stack;
  struct uprobes_state uprobes_state;
} KERNEL_STRUCT;
struct return_instance {
  unsigned long stack;
  unsigned long orig_ret_vaddr;
  struct return_instance* next;
} KERNEL_STRUCT;
struct uprobe_task {
  struct return_instance* return_instances;
} KERNEL_STRUCT;
struct ns_common {
  unsigned int inum;
} KERNEL_STRUCT;
struct pid_namespace {
  struct ns_common ns;
} KERNEL_STRUCT;
struct upid {
  int nr;
  struct pid_namespace* ns;
} KERNEL_STRUCT;
struct pid {
  unsigned int level;
  struct upid numbers[1];
} KERNEL_STRUCT;
struct task_struct {
  struct thread_struct thread;
  struct mm_struct* mm;
  struct task_struct *group_leader, *real_parent;
  int pid;
  struct pid* thread_pid;
  struct uprobe_task* utask;
} KERNEL_STRUCT;

struct ThreadPointers {
  __u64 sp, pc, thread, goroutine;
};

#if defined(SONDE_FOR_x86_64)
enum { pushed_by_call = 8, descriptor_offset = 0 };

static __always_inline void read_pointers(struct task_struct* task, struct ThreadPointers* to) {
  const struct Registers* registers = (const struct Registers*)bpf_task_pt_regs(task);
  bpf_probe_read_kernel(&to->sp, sizeof to->sp, &registers->sp);
  bpf_probe_read_kernel(&to->pc, sizeof to->pc, &registers->ip);
  bpf_probe_read_kernel(&to->goroutine, sizeof to->goroutine, &registers->r14);
  to->thread = BPF_CORE_READ(task, thread.fsbase);
}
#else
enum { pushed_by_call = 0, descriptor_offset = -2560 };

static __always_inline void read_pointers(struct task_struct* task, struct ThreadPointers* to) {
  const struct Registers* registers = (const struct Registers*)bpf_task_pt_regs(task);
  bpf_probe_read_kernel(&to->sp, sizeof to->sp, &registers->sp);
  bpf_probe_read_kernel(&to->pc, sizeof to->pc, &registers->pc);
  bpf_probe_read_kernel(&to->goroutine, sizeof to->goroutine, &registers->x[28]);
  to->thread = BPF_CORE_READ(task, thread.uw.tp_value);
}
#endif

// As the namespace with this inode numbers it, or with 0 the outermost. 0 if the thread is outside it.
static __always_inline int task_id(struct task_struct* task, __u32 pid_namespace) {
  if (pid_namespace == 0) return BPF_CORE_READ(task, pid);
  const struct pid* pid = BPF_CORE_READ(task, thread_pid);
  const unsigned level = BPF_CORE_READ(pid, level);
  const char* numbers = (const char*)pid + bpf_core_field_offset(pid->numbers);
  for (unsigned outwards = 0; outwards < max_pid_namespaces && outwards <= level; ++outwards) {
    const struct upid* number =
        (const struct upid*)(numbers + (__u64)(level - outwards) * bpf_core_type_size(struct upid));
    if (BPF_CORE_READ(number, ns, ns.inum) == pid_namespace) return BPF_CORE_READ(number, nr);
  }
  return 0;
}

// C libraries keep the start and the size of a thread's stack side by side, somewhere in its descriptor.
__noinline int names_stack_block(__u64 address, __u64 thread, __u64 sp) {
  enum { max_thread_data = 4 << 20 };
  __u64 words[17];
  if (bpf_probe_read_user(words, sizeof words, (const void*)address) != 0) return 0;
  for (int i = 0; i < 16; ++i) {
    if (words[i] + words[i + 1] - thread < max_thread_data && words[i] != 0 && words[i] <= sp) return 1;
  }
  return 0;
}

// 0 if it is not known.
static __always_inline __u64 stack_top(struct task_struct* task, const struct ThreadPointers* at) {
  const __u64 main_top = BPF_CORE_READ(task, mm, start_stack);
  if (main_top - at->sp < main_stack_gap) return main_top;

  __u64 bounds[2];  // With which Go's description of a goroutine starts.
  if (bpf_probe_read_user(bounds, sizeof bounds, (const void*)at->goroutine) == 0) {
    const __u64 size = bounds[1] - bounds[0];
    if (at->sp - bounds[0] < size && size >= 2048 && size <= 1 << 30 && (size & (size - 1)) == 0) return bounds[1];
  }
  // Other threads have their descriptors above their stacks. But so may a coroutine's stack lie far below one.
  if (at->thread - at->sp <= unknown_stack_size) return at->thread;
  for (int offset = 0; offset < 2560 && at->thread > at->sp; offset += 128) {
    if (names_stack_block(at->thread + descriptor_offset + offset, at->thread, at->sp)) return at->thread;
  }
  return 0;
}

static __always_inline void number_registers(const struct Registers* r, struct StackSample* to) {
#if defined(SONDE_FOR_x86_64)
  enum { code_segment_32 = 0x23 };
  __u64* n = to->registers;
  n[0] = r->ax, n[1] = r->bx, n[2] = r->cx, n[3] = r->dx, n[4] = r->si, n[5] = r->di, n[6] = r->bp, n[7] = r->sp;
  n[8] = r->ip, n[16] = r->r8, n[17] = r->r9, n[18] = r->r10, n[19] = r->r11, n[20] = r->r12, n[21] = r->r13;
  n[22] = r->r14, n[23] = r->r15;
  to->is_32_bit = (__u16)r->cs == code_segment_32;
#else
  bpf_probe_read_kernel(to->registers, sizeof to->registers, r);
  to->is_32_bit = 0;
#endif
}

// All but its kind, time and kernel frames. `room` follows the sample. Returns whether the whole stack was copied.
static __always_inline bool sample_user_stack(struct task_struct* task, __u32 pid_namespace, struct StackSample* to,
                                              __u64 room) {
  enum { page = 4096 };
  struct ThreadPointers at;
  read_pointers(task, &at);
  number_registers((const struct Registers*)bpf_task_pt_regs(task), to);
  to->pid = task_id(BPF_CORE_READ(task, group_leader), pid_namespace);
  to->tid = task_id(task, pid_namespace);
  const __u64 top = stack_top(task, &at);
  __u64 size = top - at.sp;
  const bool fits = top != 0 && size <= room;
  asm volatile("" : "+r"(size));  // So that the verifier sees the bound on this very value.
  if (size > room) size = room;
  to->stack_size = size;
  if (bpf_probe_read_user(to + 1, size, (const void*)at.sp) == 0) return fits;
  // Some page of it is missing.
  for (to->stack_size = 0, size = 0; size + page <= room; size += page) {
    if (bpf_probe_read_user((char*)(to + 1) + size, page, (const void*)(at.sp + size)) != 0) break;
    to->stack_size = size + page;
  }
  return false;
}
