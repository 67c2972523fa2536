// Takes the given milliseconds to clean up after SIGINT or SIGTERM. The other of the two would end it at once.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t stop;
static void on_signal(int number) { stop = number; }

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  signal(strcmp(argv[1], "INT") == 0 ? SIGINT : SIGTERM, on_signal);
  fclose(fopen("ready", "w"));
  alarm(60);
  while (!stop) usleep(1000);
  const long milliseconds = atol(argv[2]);
  for (struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000}; nanosleep(&left, &left);) {
  }
  return fclose(fopen("saved", "w"));
}
