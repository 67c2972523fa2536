// Burns MS milliseconds of CPU time in WORK, called from caller(), called from main().
// Makes the file "ready" before and "done" after, and then sleeps for SECONDS.
//
//   recorded_job MS [SECONDS]
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "burn.h"

#ifndef WORK
#define WORK work
#endif
#define QUOTED(name) #name
#define NAME_OF(name) QUOTED(name)

// The linker's build id ignores the names of symbols, so builds must differ in their contents too.
const char edition[] = NAME_OF(WORK);

REAL static void WORK(long ms) { BURN(ms); }

REAL static void caller(long ms) {
  WORK(ms);
  NO_TAIL_CALL;
}

int main(int argc, char** argv) {
  fclose(fopen("ready", "w"));
  caller(atol(argv[1]));
  fclose(fopen("done", "w"));
  if (argc > 2) sleep(atoi(argv[2]));
  return 0;
}
