// Calls an empty function many times, and prints the nanoseconds for each call. The function starts with a push.
#include <stdio.h>
#include <time.h>

enum { calls = 300000 };

__attribute__((noipa, optimize("O0"))) void empty(void) {}

int main(void) {
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (int call = 0; call < calls; ++call) empty();
  clock_gettime(CLOCK_MONOTONIC, &end);
  printf("%f\n", ((double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec)) / calls);
  return 0;
}
