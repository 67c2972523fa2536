// Spends the given milliseconds of CPU time in threads of 100 microseconds each, after a few that get samples.
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

static long cpu_microseconds(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static void* errand(void* nothing) {
  while (cpu_microseconds(CLOCK_THREAD_CPUTIME_ID) < 100) {
    for (volatile int i = 0; i < 2000; i = i + 1) {
    }
  }
  return nothing;
}

int main(int argc, char** argv) {
  const long end = 1000 * (argc > 1 ? atol(argv[1]) : 0);
  while (cpu_microseconds(CLOCK_THREAD_CPUTIME_ID) < 20000) {
    for (volatile int i = 0; i < 100000; i = i + 1) {
    }
  }
  while (cpu_microseconds(CLOCK_PROCESS_CPUTIME_ID) < end) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, errand, NULL) == 0) pthread_join(thread, NULL);
  }
  return 0;
}
