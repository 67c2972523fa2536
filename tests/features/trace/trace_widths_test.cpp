// `trace` on a 32-bit program, between two 64-bit ones.
#include <gmock/gmock.h>

#include "support/abilities.h"
#include "support/sandbox.h"

namespace sonde::testing {
namespace {

#ifdef __x86_64__
TEST(TraceWidths, FollowEachExec) {
  if (!may_use_tracepoints() || !may_use_bpf()) GTEST_SKIP() << "this needs tracefs and BPF";
  const Sandbox box;
  box.write("old.c", R"(
    static long call(long number, const void* a, const void* b) {
      __asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(0) : "memory");
      return number;
    }
    void _start(void) {
      static const long pause[2] = {0, 1000};
      static const char* const next[] = {"/bin/mkdir", "made", 0};
      call(6, (void*)call(5, "/dev/null", 0), 0);
      call(162, pause, 0);
      call(39, "old", (void*)0700);
      call(11, next[0], next);
      call(1, 0, 0);
    })");
  box.must("gcc -m32 -fno-pie -no-pie -static -nostdlib old.c -o old32");
  if (box.run("./old32; rmdir old made").status != 0) GTEST_SKIP() << "this kernel does not run 32-bit programs";
  for (const std::string way :
       {"sonde trace -o - -e $CALLS env ./old32",
        "sonde trace record -q -o calls.data env ./old32; sonde trace -o - -e $CALLS -i calls.data"}) {
    EXPECT_EQ(
        box.must(
            "CALLS=open,nanosleep,mkdir; { " + way +
            R"sh(; } | sed -E 's/^[^:]*: ([^/]*)[^ ]*/\1/; s/RDONLY\) += [0-9]+$/RDONLY) = FD/' | tr -s ' '; rmdir old made)sh"),
        "old32 open(filename: \"/dev/null\", flags: RDONLY) = FD\n"
        "old32 nanosleep(rqtp: { .tv_sec: 0, .tv_nsec: 1000 }) = 0\n"
        "old32 mkdir(pathname: \"old\", mode: 0700) = 0\n"
        "mkdir mkdir(pathname: \"made\", mode: 0777) = 0\n")
        << way;
  }
}
#endif

}  // namespace
}  // namespace sonde::testing
