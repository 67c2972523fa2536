// A tiny x86-64 runtime. Its one generated function spoils the frame pointer and calls back into C, so only the unwind
// record in its jitdump file leads from there to main.
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

// push %rbp; sub $32,%rsp; xor %ebp,%ebp; call *%rdi; add $32,%rsp; pop %rbp; ret; then padding.
static const char code[16] = "\x55\x48\x83\xec\x20\x31\xed\xff\xd7\x48\x83\xc4\x20\x5d\xc3";

// It counts as lying right after the code.
// clang-format off
static const unsigned char eh_frame[] = {
    20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b,  // The common entry:
    0x0c, 7, 8, 0x90, 1, 0, 0,                                      // the return address is on top.
    28, 0, 0, 0, 28, 0, 0, 0, 0xd0, 0xff, 0xff, 0xff, 15, 0, 0, 0, 0,  // The function's, 48 bytes back:
    0x41, 0x0e, 16, 0x86, 2, 0x44, 0x0e, 48, 0x48, 0x0e, 16, 0x41, 0x0e, 8, 0,  // each push and pop.
};

// clang-format on

static FILE* dump;
static void put32(uint32_t value) { fwrite(&value, sizeof value, 1, dump); }
static void put64(uint64_t value) { fwrite(&value, sizeof value, 1, dump); }

static void start_record(uint32_t kind, uint32_t body_size) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  put32(kind), put32(16 + body_size), put64(now.tv_sec * 1000000000ULL + now.tv_nsec);
}

static void describe(const void* address) {
  static const char name[] = "generated";
  char path[40];
  snprintf(path, sizeof path, "jit-%d.dump", getpid());
  dump = fopen(path, "w+");
  put32(0x4a695444), put32(1), put32(40), put32(62), put32(0), put32(getpid()), put64(0), put64(0);
  mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);

  start_record(4, 24 + sizeof eh_frame);
  put64(sizeof eh_frame), put64(0), put64(0);
  fwrite(eh_frame, sizeof eh_frame, 1, dump);
  start_record(0, 40 + sizeof name + sizeof code);
  put32(getpid()), put32(getpid()), put64((uintptr_t)address), put64((uintptr_t)address), put64(sizeof code), put64(1);
  fwrite(name, sizeof name, 1, dump);
  fwrite(code, sizeof code, 1, dump);
  fflush(dump);
}

REAL static void helper(void) { BURN(200); }

int main(void) {
  void* memory = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(memory, code, sizeof code);
  describe(memory);
  ((void (*)(void (*)(void)))memory)(helper);
  return 0;
}
