// Spins for so many seconds, and prints the percentage of that time which interrupts took from it.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000L + time.tv_nsec;
}

int main(int argc, char** argv) {
  // A shorter gap is the loop itself, and in a longer one another thread ran.
  enum { shortest_ns = 500, longest_ns = 200000 };
  if (argc != 2) return 1;
  const long start = now(), length = strtol(argv[1], NULL, 10) * 1000000000L;
  long taken = 0;
  for (long last = start, time; (time = now()) - start < length; last = time) {
    if (time - last > shortest_ns && time - last < longest_ns) taken += time - last;
  }
  printf("%.3f\n", 100.0 * (double)taken / (double)length);
  return 0;
}
