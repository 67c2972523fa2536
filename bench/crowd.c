// Usage: crowd processes|threads|mappings COUNT
// Makes that many, one after another, and runs for a moment in each. A mapping holds a copy of this program's loop.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void* spin(void* result) {
  for (volatile int left = 200000; left > 0;) left = left - 1;
  return result;
}

static int in_process(void) {
  const pid_t child = fork();
  if (child == 0) {
    execl("/proc/self/exe", "crowd", "threads", "1", (char*)NULL);
    _exit(1);
  }
  int status = 1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static int in_thread(void) {
  pthread_t thread;
  return pthread_create(&thread, NULL, spin, NULL) == 0 && pthread_join(thread, NULL) == 0;
}

// The program's code lies at the same offset in its file as in memory.
static int in_mapping(void) {
  Dl_info self;
  if (!dladdr((void*)spin, &self)) return 0;
  const size_t offset = (char*)spin - (char*)self.dli_fbase;
  const int file = open("/proc/self/exe", O_RDONLY);
  char* copy = mmap(NULL, offset + 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
  close(file);
  return copy != MAP_FAILED && ((void* (*)(void*))(copy + offset))(copy) == copy;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  int (*run)(void) = strcmp(argv[1], "processes") == 0 ? in_process
                     : strcmp(argv[1], "threads") == 0 ? in_thread
                                                       : in_mapping;
  for (int count = atoi(argv[2]); count > 0; --count) {
    if (!run()) return 1;
  }
  return 0;
}
