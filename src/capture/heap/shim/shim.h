// The library that `record --heap` preloads. It runs inside malloc, at any moment of any program, so it allocates
// nothing, takes no lock that it waits for, leaves errno alone, and needs no particular C library.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define CALLER ((uintptr_t)__builtin_return_address(0))
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

#pragma GCC visibility push(hidden)

// Gives a negated errno on failure.
static inline long system_call(long number, long a, long b, long c, long d, long e, long f) {
#ifdef __aarch64__
  register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c,
                   x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
  return x0;
#else
  register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
#endif
}

// ---- sampling.c: which blocks are sampled, and which of those are still held.

enum { stratum_count = 64, filter_bits = 16 };

// One byte is drawn from each interval's worth of those that are allocated. Calls from different places mostly count
// apart, so that a place's total varies far less than by chance alone.
struct Stratum {
  uint32_t until_drawn;  // 0 before the first draw.
  uint32_t rest_of_interval;
};
extern THREAD_LOCAL struct Stratum strata[stratum_count];
extern uint64_t sampling_interval;             // 0 until the shim has started.
extern uint8_t held_filter[1 << filter_bits];  // How many sampled blocks have each hash.

static inline struct Stratum* stratum_of(size_t size, uintptr_t caller) {
  return &strata[(caller + size / 8) % stratum_count];
}

static inline bool is_passed_over(size_t size, uintptr_t caller) {
  struct Stratum* stratum = stratum_of(size, caller);
  if (__builtin_expect(size >= stratum->until_drawn || size >= sampling_interval, 0)) return false;
  stratum->until_drawn -= (uint32_t)size;
  return true;
}

static inline uint64_t hash_of(const void* block) { return (uintptr_t)block * 0x9e3779b97f4a7c15; }
static inline bool may_be_held(const void* block) {
  return __builtin_expect(__atomic_load_n(&held_filter[hash_of(block) >> (64 - filter_bits)], __ATOMIC_RELAXED), 0);
}

// For a block that was not passed over, which may be null. Returns it.
void* consider_block(void* block, size_t size, uintptr_t caller);
bool hold_block(const void* block);    // False if there is no room.
bool forget_block(const void* block);  // False if it was not held.
void note_release(const void* block);

// ---- sending.c: the way to the recorder.

// Returns the sampling interval, or 0 if no recorder listens.
uint64_t open_channel(bool has_own_malloc);
bool is_sampling(void);
uint64_t read_clock(void);
void send_allocation(const void* block, size_t size, uint64_t period, uintptr_t caller);
void send_release(const void* address, size_t length, uint64_t time);

// ---- malloc.c: the functions that the program would have called.

struct LoadedObject {
  uintptr_t start, end;
  const char* name;
};
struct LoadedObject object_of(const void* code);
static inline bool is_within(struct LoadedObject object, uintptr_t code) {
  return code - object.start < object.end - object.start;
}

struct Allocator {
  void* (*malloc)(size_t);
  void (*free)(void*);
  void* (*calloc)(size_t, size_t);
  void* (*realloc)(void*, size_t);
  void* (*aligned_alloc)(size_t, size_t);
  void* (*memalign)(size_t, size_t);
  int (*posix_memalign)(void**, size_t, size_t);
  void* (*valloc)(size_t);
  void* (*pvalloc)(size_t);
  struct LoadedObject object;
};
extern struct Allocator next;

// False while it is under way, as the loader's functions allocate too.
bool find_next_functions(void);
void* find_next(const char* name);
void find_next_operators(bool is_first_malloc);
void find_next_mappers(void);
// Whether an allocator's own new calls, whose block is counted already.
bool is_inner_call(uintptr_t caller);

#pragma GCC visibility pop
