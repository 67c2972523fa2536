// Stops itself, then runs briefly through every shape of frame that a compiler, a linker or the kernel makes.
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "burn.h"

static volatile long sink;

REAL static long leaf(long x) { return x * 3 + sink; }

REAL static long many_saved_registers(long x) {
  const long a = leaf(x), b = leaf(a), c = leaf(b), d = leaf(c), e = leaf(d), f = leaf(e);
  return leaf(f) + a * b + c * d + e * f;
}

REAL static long variable_size(int size) {
  volatile char bytes[size];
  bytes[0] = 1;
  return many_saved_registers(size) + bytes[0];
}

// Both at once make gcc describe the frame with expressions, and clang keep a base pointer.
REAL static long realigned(int size) {
  volatile char bytes[size];
  volatile char aligned[64] __attribute__((aligned(64)));
  bytes[0] = aligned[0] = 1;
  return variable_size(size) + bytes[0] + aligned[0];
}

REAL static long two_exits(long x) {
  volatile char large[5000];
  large[0] = 1;
  if (leaf(x) & 1) return large[0];
  return leaf(x + 1) + large[0];
}

REAL static int compare(const void* a, const void* b) {
  return two_exits(*(const int*)a) + *(const int*)a - *(const int*)b;
}

REAL static void on_signal(int number) { sink = cpu_ms() * 0 + variable_size(number) * 0; }

// Its return address is that of the next function.
REAL __attribute__((noreturn)) static void finish(void) { _Exit(leaf(0) * 0); }

int main(void) {
  int numbers[] = {3, 2, 1};
  signal(SIGUSR1, on_signal);
  raise(SIGSTOP);
  realigned(40);
  qsort(numbers, 3, sizeof numbers[0], compare);
  raise(SIGUSR1);
  finish();
}
