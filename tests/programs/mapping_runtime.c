// Runs a generated loop for MS milliseconds of CPU time under each NAME in turn, which it adds to /tmp/perf-PID.map.
// The name "-" adds nothing, and the name "+" runs on until the file "go" appears. Its id is in the file "pid".
//
//   mapping_runtime MS NAME...
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

#ifdef __aarch64__
static const char loop[] = "\x00\x04\x00\xf1\xe1\xff\xff\x54\xc0\x03\x5f\xd6";  // 1: subs x0, x0, 1; b.ne 1b; ret
#else
static const char loop[] = "\x48\xff\xcf\x75\xfb\xc3";  // 1: dec %rdi; jnz 1b; ret
#endif

int main(int argc, char** argv) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
  char* code = mmap((void*)0x10000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, flags, -1, 0);
  memcpy(code, loop, sizeof loop);
  __builtin___clear_cache(code, code + sizeof loop);
  FILE* file = fopen("pid", "w");
  fprintf(file, "%d\n", getpid());
  fclose(file);

  char path[32];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  for (int index = 2; index < argc; ++index) {
    const char* name = argv[index];
    if (name[0] != '-' && name[0] != '+') {
      file = fopen(path, index == 2 ? "w" : "a");
      fprintf(file, "%lx 80 %s\n", (long)code, name);
      fclose(file);
    }
    for (long end = cpu_ms() + atol(argv[1]); cpu_ms() < end || (name[0] == '+' && access("go", F_OK) != 0);) {
      ((void (*)(long))code)(1000000);
    }
  }
  return 0;
}
