// Two threads take turns through pipes, as often as the argument says, and now and then the one called "asker" sleeps
// for 30 ms.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static int questions[2], answers[2];
static volatile long sink;

static long now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000L + time.tv_nsec;
}

__attribute__((noipa)) void* answer(void* unused) {
  for (char byte; read(questions[0], &byte, 1) == 1; sink = write(answers[1], &byte, 1)) {
    for (const long start = now(CLOCK_MONOTONIC); now(CLOCK_MONOTONIC) - start < 10000;) {
    }
  }
  return unused;
}

__attribute__((noipa)) void ask(void) {
  char byte = 0;
  sink = write(questions[1], &byte, 1) + read(answers[0], &byte, 1);
}

__attribute__((noipa)) void doze(void) { sink = usleep(30000); }

int main(int argc, char** argv) {
  pthread_t thread;
  if (argc != 2 || pipe(questions) != 0 || pipe(answers) != 0 || pthread_create(&thread, NULL, answer, NULL) != 0)
    return 1;
  pthread_setname_np(pthread_self(), "asker");
  for (int turn = 1, turns = atoi(argv[1]); turn <= turns; ++turn) {
    ask();
    if (turn % 10000 == 0) doze();
  }
  return 0;
}
