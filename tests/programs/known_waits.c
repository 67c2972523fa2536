// Threads whose waits are known. Each prints its id and the nanoseconds that it lived.
//   napper   sleeps 300 ms in nap(), in three parts
//   holder   holds a lock for 300 ms of its own CPU time, and unlocks it in release()
//   blocked  waits for that lock in queue_up()
//   spinner  runs for 300 ms
//   idle     waits in stand_by() from start to end, and prints nothing
// With an argument, it makes the file `ready` once `idle` is there, and starts the rest when the file `go` appears.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "burn.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t is_held;

static long now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

REAL static void nap(void) {
  for (int i = 0; i < 3; ++i) usleep(100000);
  NO_TAIL_CALL;
}

REAL static void release(void) {
  pthread_mutex_unlock(&lock);
  NO_TAIL_CALL;
}

REAL static void hold(void) {
  pthread_mutex_lock(&lock);
  pthread_barrier_wait(&is_held);
  BURN(300);
  release();
  NO_TAIL_CALL;
}

REAL static void queue_up(void) {
  pthread_barrier_wait(&is_held);
  pthread_mutex_lock(&lock);
  pthread_mutex_unlock(&lock);
  NO_TAIL_CALL;
}

REAL static void spin(void) { BURN(300); }

REAL static void stand_by(void) {
  pause();
  NO_TAIL_CALL;
}

struct Job {
  const char* name;
  void (*work)(void);
  long started;
  pthread_t thread;
};

static void* run(void* argument) {
  const struct Job* job = argument;
  pthread_setname_np(pthread_self(), job->name);
  job->work();
  printf("%d %ld\n", gettid(), now_ns() - job->started);
  return NULL;
}

int main(int argc, char** argv) {
  (void)argv;
  struct Job jobs[] = {{"idle", stand_by}, {"napper", nap}, {"holder", hold}, {"blocked", queue_up}, {"spinner", spin}};
  pthread_barrier_init(&is_held, NULL, 2);
  for (int i = 0; i < 5; ++i) {
    jobs[i].started = now_ns();
    pthread_create(&jobs[i].thread, NULL, run, &jobs[i]);
    if (i > 0 || argc < 2) continue;
    usleep(50000);
    close(creat("ready", 0600));
    while (access("go", F_OK) != 0) usleep(10000);
  }
  for (int i = 1; i < 5; ++i) pthread_join(jobs[i].thread, NULL);
  return 0;
}
