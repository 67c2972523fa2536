// A runtime in miniature: it generates a loop, describes it as "generated_loop" at line 7 of "loop.js", and runs it for
// 200 ms of CPU time. The description goes into a jitdump in FOLDER or, without one, into /tmp/perf-PID.map.
//
//   dumping_runtime [FOLDER]
#include <elf.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

// Counts its argument down to zero.
#ifdef __aarch64__
static const uint32_t loop_code[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
static const uint32_t machine = EM_AARCH64;
#else
static const uint8_t loop_code[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
static const uint32_t machine = EM_X86_64;
#endif
static const char name[] = "generated_loop", source[] = "loop.js";

static FILE* dump;
static void put32(uint32_t value) { fwrite(&value, sizeof value, 1, dump); }
static void put64(uint64_t value) { fwrite(&value, sizeof value, 1, dump); }

static void put_time(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  put64(now.tv_sec * 1000000000ULL + now.tv_nsec);
}

static void start_record(uint32_t type, uint32_t body_size) { put32(type), put32(16 + body_size), put_time(); }

static void write_dump(const char* folder, uint64_t address) {
  char path[4096];
  snprintf(path, sizeof path, "%s/jit-%d.dump", folder, getpid());
  dump = fopen(path, "w+");
  put32(0x4a695444), put32(1), put32(40), put32(machine), put32(0), put32(getpid()), put_time(), put64(0);
  mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);  // Announces the file.

  start_record(2, 32 + sizeof source);  // Lines.
  put64(address), put64(1), put64(address), put32(7), put32(0);
  fwrite(source, sizeof source, 1, dump);

  start_record(0, 40 + sizeof name + sizeof loop_code);  // Code.
  put32(getpid()), put32(getpid()), put64(address), put64(address), put64(sizeof loop_code), put64(0);
  fwrite(name, sizeof name, 1, dump);
  fwrite(loop_code, sizeof loop_code, 1, dump);
  fflush(dump);
}

static void write_map(uint64_t address) {
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  FILE* map = fopen(path, "w");
  fprintf(map, "%lx %zx %s\n", address, sizeof loop_code, name);
  fclose(map);
}

int main(int argc, char** argv) {
  char* code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, loop_code, sizeof loop_code);
  __builtin___clear_cache(code, code + sizeof loop_code);
  argc > 1 ? write_dump(argv[1], (uint64_t)code) : write_map((uint64_t)code);
  // The kernel reports the whole area again, as when a runtime's code heap grows.
  mprotect(code, 4096, PROT_READ | PROT_EXEC);
  for (long end = cpu_ms() + 200; cpu_ms() < end;) ((void (*)(long))code)(2000000);
  return 0;
}
