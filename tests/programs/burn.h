// For programs whose split of time is known: BURN(ms) uses that much CPU time in the function that contains it,
// however busy the machine is.
#pragma once
#include <time.h>

#ifdef __clang__
#define REAL __attribute__((noinline))
#else
#define REAL __attribute__((noipa))
#endif
#define INLINED static inline __attribute__((always_inline))
#define NO_TAIL_CALL __asm__ volatile("")

REAL static long cpu_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#define BURN(ms)                                    \
  for (long end = cpu_ms() + (ms); cpu_ms() < end;) \
    for (volatile int turn = 0; turn < 500000; turn = turn + 1)
