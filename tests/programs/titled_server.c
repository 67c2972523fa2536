// A server in small. With "phases" or "queries" it rewrites its command line as it works, slowly or fast.
// With "pool" it has a child that works while it sleeps.
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "burn.h"

static char* title;
static size_t room;

static void set_title(const char* text) {
  char padded[256] = {0};
  snprintf(padded, room < sizeof padded ? room : sizeof padded, "%s", text);
  memcpy(title, padded, room < sizeof padded ? room : sizeof padded);
}

REAL void serve(long milliseconds) { BURN(milliseconds); }

int main(int argc, char** argv) {
  title = argv[0];
  room = argv[argc - 1] + strlen(argv[argc - 1]) + 1 - title;
  if (strcmp(argv[1], "phases") == 0) {
    set_title("server: load");
    serve(400);
    set_title("server: index");
    serve(400);
  } else if (strcmp(argv[1], "queries") == 0) {
    for (int i = 0; i < 100; ++i) {
      set_title("server: ann SELECT");
      serve(5);
      set_title("server: ann idle");
      usleep(8000);
    }
  } else if (fork() == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    fclose(fopen("ready", "w"));
    serve(60000);
  } else {
    sleep(60);
  }
  return 0;
}
