// Threads that hold each other up in a known way, which the argument names.
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#define KEPT static __attribute__((noipa))
enum { rounds = 4, workers = 4, pause_us = 100000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t held, served;
static int first[2], second[2];
static char byte;

// The workers come to the lock by two ways, and sleep while they have it.
KEPT void serve(void) { pthread_mutex_lock(&lock), usleep(100), pthread_mutex_unlock(&lock), byte = 1; }
KEPT void audit(void) { pthread_mutex_lock(&lock), usleep(200), pthread_mutex_unlock(&lock), byte = 2; }

KEPT void* work(void* number) {
  prctl(PR_SET_NAME, "worker");
  for (int i = 0; i < rounds; ++i) {
    pthread_barrier_wait(&held);
    usleep(1000 * (uintptr_t)number);
    (uintptr_t)number % 2 ? serve() : audit();
    pthread_barrier_wait(&served);
  }
  return 0;
}

KEPT void convoy(void) {
  pthread_t threads[workers];
  pthread_barrier_init(&held, 0, workers + 1);
  pthread_barrier_init(&served, 0, workers + 1);
  for (uintptr_t i = 0; i < workers; ++i) pthread_create(threads + i, 0, work, (void*)i);
  for (int i = 0; i < rounds; ++i) {
    pthread_mutex_lock(&lock);
    pthread_barrier_wait(&held);
    usleep(pause_us);
    pthread_mutex_unlock(&lock);
    pthread_barrier_wait(&served);
  }
  for (int i = 0; i < workers; ++i) pthread_join(threads[i], 0);
}

KEPT void* relay(void* unused) {
  prctl(PR_SET_NAME, "relay");
  for (int i = 0; i < rounds && read(first[0], &byte, 1) == 1 && write(second[1], &byte, 1) == 1;) ++i;
  return unused;
}

KEPT void* sink(void* unused) {
  prctl(PR_SET_NAME, "sink");
  for (int i = 0; i < rounds && read(second[0], &byte, 1) == 1;) ++i;
  return unused;
}

KEPT int pipeline(void) {
  pthread_t threads[2];
  if (pipe(first) || pipe(second)) return 1;
  pthread_create(threads, 0, relay, 0);
  pthread_create(threads + 1, 0, sink, 0);
  for (int i = 0; i < rounds && usleep(pause_us) == 0 && write(first[1], &byte, 1) == 1;) ++i;
  return pthread_join(threads[0], 0) || pthread_join(threads[1], 0);
}

KEPT int timers(void) {
  usleep(pause_us);
  poll(0, 0, pause_us / 1000);
  pthread_cond_t never = PTHREAD_COND_INITIALIZER;
  struct timespec until;
  clock_gettime(CLOCK_REALTIME, &until);
  until.tv_nsec += pause_us * 1000L;
  if (until.tv_nsec >= 1000000000) until.tv_nsec -= 1000000000, ++until.tv_sec;
  pthread_mutex_lock(&lock);
  pthread_cond_timedwait(&never, &lock, &until);
  const int timer = timerfd_create(CLOCK_MONOTONIC, 0);
  timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = pause_us * 1000L}, 0);
  uint64_t count;
  return read(timer, &count, sizeof count) != sizeof count;
}

int main(int count, char** words) {
  prctl(PR_SET_NAME, "source");
  if (count < 2) return 2;
  if (!strcmp(words[1], "pipeline")) return pipeline();
  if (!strcmp(words[1], "timers")) return timers();
  // A timeout that is not reached.
  if (!strcmp(words[1], "input")) return poll(&(struct pollfd){0, POLLIN, 0}, 1, 60000) != 1;
  convoy();
}
