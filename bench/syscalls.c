// Usage: syscalls io|paths CALLS. Makes about that many system calls, and prints how many and the seconds they took.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int count, char** words) {
  if (count != 3) return 2;
  const long wanted = atol(words[2]);
  const int uses_paths = strcmp(words[1], "paths") == 0;
  const int in = open("/dev/zero", O_RDONLY), out = open("/dev/null", O_WRONLY);
  char block[512];
  struct stat status;
  long calls = 0;
  const double start = now();
  while (calls < wanted) {
    if (uses_paths) {
      const int fd = open("/etc/passwd", O_RDONLY);
      if (stat("/usr/bin/env", &status) != 0 || read(fd, block, sizeof block) < 0 || close(fd) != 0) return 1;
      calls += 4;
    } else {
      if (read(in, block, sizeof block) < 0 || write(out, block, sizeof block) < 0) return 1;
      calls += 2;
    }
  }
  printf("%ld %f\n", calls, now() - start);
}
