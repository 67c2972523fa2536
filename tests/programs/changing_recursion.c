// changing_recursion DEPTH MILLISECONDS [thread]: descends again and again through frames of 400 bytes. Each descent
// starts at one of four functions, whose number decides at every level whether `left` or `right` is called. Those two
// have equal frames, so only a stack of the very moment has the right names. See takes_left.
#include <pthread.h>
#include <stdlib.h>

#include "burn.h"

#ifndef ROOM
#define ROOM 384
#endif

static int depth, milliseconds;

INLINED int takes_left(unsigned start, unsigned level) { return (level * 2654435761U >> (start + 20)) & 1; }

REAL static void bottom(void) {
  for (volatile int turn = 0; turn < 200000; turn = turn + 1) {
  }
}

REAL static void left(unsigned start, int level);
REAL static void right(unsigned start, int level);

INLINED void go_on(unsigned start, int level) {
  volatile char room[ROOM];
  room[0] = 1;
  if (level == depth) {
    bottom();
  } else {
    (takes_left(start, level) ? left : right)(start, level + 1);
  }
  room[1] = room[0];
}

REAL static void left(unsigned start, int level) { go_on(start, level); }
REAL static void right(unsigned start, int level) { go_on(start, level); }
REAL static void start0(void) { go_on(0, 0); }
REAL static void start1(void) { go_on(1, 0); }
REAL static void start2(void) { go_on(2, 0); }
REAL static void start3(void) { go_on(3, 0); }

// No page in the middle of this array is ever mapped.
REAL static void* work(void* nothing) {
  volatile char untouched[40000];
  untouched[0] = 1;
  void (*const starts[])(void) = {start0, start1, start2, start3};
  for (unsigned turn = 0; cpu_ms() < milliseconds; ++turn) starts[turn % 4]();
  return untouched[0] ? nothing : NULL;
}

int main(int count, char** arguments) {
  depth = atoi(arguments[1]);
  milliseconds = atoi(arguments[2]);
  if (count <= 3) return work(NULL) != NULL;
  pthread_t thread;
  return pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL);
}
