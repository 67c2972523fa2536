// deep_stack DEPTH: spends its time below that many frames of a kilobyte each, half of it inside a signal handler.
#include <signal.h>
#include <stdlib.h>

#include "burn.h"

REAL static void bottom(void) { BURN(100); }

REAL static void on_signal(int number) {
  (void)number;
  bottom();
  NO_TAIL_CALL;
}

REAL static void descend(int depth) {
  volatile char room[1000];
  room[0] = 1;
  if (depth > 1) {
    descend(depth - 1);
  } else {
    bottom();
    raise(SIGUSR1);
  }
  room[1] = room[0];
}

int main(int count, char** arguments) {
  signal(SIGUSR1, on_signal);
  descend(count > 1 ? atoi(arguments[1]) : 1);
  return 0;
}
