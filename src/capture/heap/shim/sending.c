#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

#include "capture/heap/shim/channel_types.h"
#include "capture/heap/shim/shim.h"

static struct HeapChannel* channel;
static uintptr_t main_stack_top;
static bool has_interpreter;
// Of the memory below this thread's descriptor: how far down its stack is known to reach, and known not to.
static THREAD_LOCAL uintptr_t lowest_own, highest_foreign;

static const uint64_t millisecond = 1000000;

uint64_t read_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000 * millisecond + (uint64_t)now.tv_nsec;
}

static int32_t own_id(long call) { return (int32_t)system_call(call, 0, 0, 0, 0, 0, 0); }

static void ring_bell(void) {
  if (__atomic_exchange_n(&channel->bell, 1, __ATOMIC_ACQ_REL) == 0)
    system_call(SYS_futex, (long)&channel->bell, FUTEX_WAKE, 1, 0, 0, 0);
}

static void sleep_while(uint32_t* word, uint32_t value, uint64_t nanoseconds) {
  const struct timespec longest = {0, (long)nanoseconds};
  system_call(SYS_futex, (long)word, FUTEX_WAIT, value, (long)&longest, 0, 0);
}

static bool is_recorder_there(uint64_t now) { return now < LOAD(channel->heartbeat) + heap_patience_ms * millisecond; }

bool is_sampling(void) { return channel && LOAD(channel->state) == heap_sampling; }

// Room in a lane that this thread owns.
struct Reservation {
  struct HeapLane* lane;
  struct HeapRecord* record;
  uint64_t end;
};

static bool reserve_in(unsigned index, uint32_t tid, uint32_t size, struct Reservation* room) {
  struct HeapLane* lane = &channel->lanes[index];
  uint32_t nobody = 0;
  if (LOAD(lane->owner) != 0 ||
      !__atomic_compare_exchange_n(&lane->owner, &nobody, tid, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
    return false;
  const uint64_t start = lane->written, left = heap_lane_size - start % heap_lane_size;
  const uint64_t skipped = left < size ? left : 0;
  if (start + skipped + size - LOAD(lane->freed) > heap_lane_size) {
    STORE(lane->owner, 0);
    return false;
  }
  struct HeapRecord* skip = (struct HeapRecord*)&channel->bytes[index][start % heap_lane_size];
  skip->kind = heap_record_skip;
  skip->record_size = (uint32_t)skipped;
  *room = (struct Reservation){lane, (struct HeapRecord*)&channel->bytes[index][(start + skipped) % heap_lane_size],
                               start + skipped + size};
  return true;
}

// A lost release would show as a leak, so the thread waits for room for as long as the recorder lives.
static bool reserve(enum HeapRecordKind kind, uint32_t size, struct Reservation* room) {
  const int32_t tid = own_id(SYS_gettid);
  for (uint64_t now = read_clock(); channel && LOAD(channel->state) != heap_closed;) {
    if (!is_recorder_there(now)) {
      __atomic_fetch_add(&channel->lost, 1, __ATOMIC_RELAXED);
      return false;
    }
    for (unsigned index = 0; index < heap_lane_count; ++index) {
      if (!reserve_in(index, (uint32_t)tid, size, room)) continue;
      *room->record = (struct HeapRecord){kind, size, own_id(SYS_getpid), tid, now, 0, 0};
      return true;
    }
    ring_bell();
    uint32_t never_changed = 0;
    sleep_while(&never_changed, 0, millisecond / 4);
    const uint64_t before = now;
    now = read_clock();
    __atomic_fetch_add(&channel->nanoseconds_held_up, now - before, __ATOMIC_RELAXED);
  }
  return false;
}

static void await_reader(struct HeapLane* lane) {
  const uint64_t deadline = read_clock() + heap_answer_ms * millisecond;
  ring_bell();
  while (LOAD(lane->answer) == heap_asked && read_clock() < deadline)
    sleep_while(&lane->answer, heap_asked, 100 * millisecond);
  if (__atomic_exchange_n(&lane->answer, heap_no_question, __ATOMIC_ACQ_REL) == heap_never_ask_again)
    STORE(has_interpreter, false);
}

static void publish(const struct Reservation* room, bool awaits_reader) {
  enum { bytes_between_bells = heap_lane_size / 2 };
  struct HeapLane* lane = room->lane;
  const bool is_filling = lane->written / bytes_between_bells != room->end / bytes_between_bells;
  if (awaits_reader) STORE(lane->answer, heap_asked);
  STORE(lane->written, room->end);
  if (awaits_reader) await_reader(lane);
  STORE(lane->owner, 0);
  if (is_filling) ring_bell();
}

void send_release(const void* address, size_t length, uint64_t time) {
  struct Reservation room;
  if (!reserve(heap_record_release, sizeof *room.record, &room)) return;
  room.record->time = time;
  room.record->address = (uintptr_t)address;
  room.record->size = length;
  publish(&room, false);
}

// Not memcpy, which a sanitizer would stop at the gaps between variables.
static void copy_words(uint64_t* to, const uint64_t* from, size_t count) {  // NOLINT(readability-non-const-parameter)
#ifdef __aarch64__
  for (size_t i = 0; i < count; ++i) to[i] = ((const volatile uint64_t*)from)[i];
#else
  __asm__ volatile("rep movsq" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
#endif
}

// By a system call that no seccomp filter forbids.
static bool is_readable(uintptr_t address) {
  const struct timespec no_time = {0, 0};
  return system_call(SYS_futex, (long)address, FUTEX_WAIT_PRIVATE, 0x5ca1ab1e, (long)&no_time, 0, 0) != -EFAULT;
}

// The main thread's stack ends at its arguments, and another's at its descriptor. 0 if the stack is a coroutine's.
static uintptr_t top_of_stack(uintptr_t sp, uintptr_t thread) {
  enum { main_stack_gap = 128 << 20, largest_thread_stack = 64 << 20, step = 4096 };
  if (main_stack_top - sp < main_stack_gap) return main_stack_top;
  if (thread - sp > largest_thread_stack || sp <= highest_foreign) return 0;
  if (lowest_own == 0) lowest_own = thread;
  for (; lowest_own > sp; lowest_own = (lowest_own - 1) / step * step) {
    if (is_readable(lowest_own - sizeof(uint32_t))) continue;  // Until the guard below the stack.
    highest_foreign = lowest_own - 1;
    return 0;
  }
  return thread;
}

// How much can be read from there on, page by page.
static size_t readable_size(uintptr_t start, size_t most) {
  enum { step = 4096 };
  uintptr_t end = start / step * step + step;
  while (end - start < most && is_readable(end)) end += step;
  return end - start;
}

__attribute__((noinline)) void send_allocation(const void* block, size_t size, uint64_t period, uintptr_t caller) {
  enum { unknown_stack_size = 32 << 10 };
  uint64_t registers[heap_register_count];
  uintptr_t thread;
#ifdef __aarch64__
  enum { stack_pointer = 12, register_count = 14 };
  __asm__ volatile(
      "stp x19, x20, [%1]\n stp x21, x22, [%1, 16]\n stp x23, x24, [%1, 32]\n stp x25, x26, [%1, 48]\n"
      "stp x27, x28, [%1, 64]\n stp x29, x30, [%1, 80]\n mov x9, sp\n adr x10, .\n stp x9, x10, [%1, 96]\n mrs %0, "
      "tpidr_el0"
      : "=r"(thread)
      : "r"(registers)
      : "x9", "x10", "memory");
#else
  enum { stack_pointer = 2, register_count = 8 };
  __asm__ volatile(
      "mov %%rbx, (%1)\n mov %%rbp, 8(%1)\n mov %%rsp, 16(%1)\n lea 0(%%rip), %0\n mov %0, 24(%1)\n"
      "mov %%r12, 32(%1)\n mov %%r13, 40(%1)\n mov %%r14, 48(%1)\n mov %%r15, 56(%1)\n mov %%fs:0, %0"
      : "=&a"(thread)
      : "r"(registers)
      : "memory");
#endif
  const uintptr_t sp = registers[stack_pointer], top = top_of_stack(sp, thread);
  const size_t live = top != 0 ? top - sp : readable_size(sp, unknown_stack_size);
  const size_t words = (live < heap_max_stack ? live : heap_max_stack) / sizeof(uint64_t);

  struct Reservation room;
  if (!reserve(heap_record_allocation, (uint32_t)(sizeof(struct HeapAllocation) + words * sizeof(uint64_t)), &room))
    return;
  struct HeapAllocation* record = (struct HeapAllocation*)room.record;
  const bool awaits_reader = LOAD(has_interpreter);
  record->header.address = (uintptr_t)block;
  record->header.size = size;
  record->period = period;
  record->caller = caller;
  record->thread_pointer = thread;
  record->awaits_reader = awaits_reader;
  copy_words(record->registers, registers, register_count);
  copy_words((uint64_t*)(record + 1), (const uint64_t*)sp, words);
  publish(&room, awaits_reader);
}

// The ids that a process in another namespace knows would mean nothing to the recorder.
static bool is_in_namespace(uint64_t inode) {
  struct stat status;
  return system_call(SYS_newfstatat, AT_FDCWD, (long)"/proc/self/ns/pid", (long)&status, 0, 0, 0) != 0 ||
         status.st_ino == inode;
}

static uint64_t take_number(const char** text) {
  uint64_t number = 0;
  for (; **text >= '0' && **text <= '9'; ++*text) number = number * 10 + (uint64_t)(**text - '0');
  if (**text == ':') ++*text;
  return number;
}

uint64_t open_channel(bool has_own_malloc) {
  const char* setting = getenv(HEAP_CHANNEL_VARIABLE);
  const long address = setting ? system_call(SYS_shmat, (long)take_number(&setting), 0, 0, 0, 0, 0) : -1;
  if (address < 0) return 0;
  struct HeapChannel* found = (struct HeapChannel*)address;
  if (found->cookie != take_number(&setting) || !is_in_namespace(found->pid_namespace)) {
    system_call(SYS_shmdt, address, 0, 0, 0, 0, 0);
    return 0;
  }
  main_stack_top = getauxval(AT_RANDOM);
  for (const char* symbol = found->interpreters; *symbol;) {
    has_interpreter |= dlsym(RTLD_DEFAULT, symbol) != NULL;
    while (*symbol++) {
    }
  }
  STORE(channel, found);
  struct Reservation room;
  if (reserve(has_own_malloc ? heap_record_start_with_own_malloc : heap_record_start, sizeof *room.record, &room))
    publish(&room, false);
  return found->interval;
}
