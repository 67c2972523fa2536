// Stacks beyond what the kernel copies into a sample: by BPF, and by --pause.
#include "base/text.h"
#include "support/recording_fixture.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class WholeStacks : public RecordingFixture {
 protected:
  static constexpr std::string_view without_privileges = "setpriv --bounding-set=-all --inh-caps=-all";

  struct Judged {
    size_t exact = 0, truncated = 0, wrong = 0;
    size_t deepest = 0;
  };

  // Each stack of changing_recursion.c, from the root, must be the descent that its start decides.
  Judged judge() const {
    const std::string text =
        must(R"(sonde script --no-inline -F ip,sym | awk 'NF { printf "%s;", $2; next } { print "" }')");
    Judged judged;
    for (const std::string_view line : split_list(text, '\n')) {
      std::vector<std::string_view> frames = split_list(line, ';');
      if (line.find("left") == line.npos) continue;
      std::ranges::reverse(frames);
      const auto start = std::ranges::find_if(
          frames, [](std::string_view name) { return name.starts_with("start") && name.size() == 6; });
      if (frames.front() == "[truncated]") {
        ++judged.truncated;
        continue;
      }
      bool is_exact = start != frames.end() && start != frames.begin() && start[-1] == "work";
      uint32_t level = 0;
      for (auto frame = start + is_exact; is_exact && frame != frames.end() && *frame != "bottom"; ++frame, ++level)
        is_exact = *frame == ((level * 2654435761U >> (start->back() - '0' + 20)) & 1 ? "left" : "right");
      ++(is_exact ? judged.exact : judged.wrong);
      judged.deepest = std::max<size_t>(judged.deepest, level);
    }
    return judged;
  }

  void expect_exact(size_t depth) const {
    const Judged judged = judge();
    EXPECT_EQ(judged.wrong, 0);
    EXPECT_GE(judged.exact, 20);
    EXPECT_LE(judged.truncated, judged.exact / 10);
    EXPECT_EQ(judged.deepest, depth);
  }

  void build_recursion() const {
    must("gcc -O2 -fno-stack-clash-protection -pthread $PROGRAMS/changing_recursion.c -o recursion");
  }
};

class CopiedStacks : public WholeStacks {
 protected:
  void SetUp() override {
    WholeStacks::SetUp();
    if (!may_use_bpf()) GTEST_SKIP() << "BPF programs cannot be loaded here";
  }
};

TEST_F(CopiedStacks, AreExactOverAMegabyteInAnyThread) {
  build_recursion();
  for (const char* where : {"", "thread"}) {
    succeed(fmt::format("record -F 199 -g ./recursion 3000 400 {}", where));
    expect_exact(3000);
  }
}

TEST_F(CopiedStacks, AreMatchedToThreadsInsideAPidNamespace) {
  if (!may_make_containers()) GTEST_SKIP() << "namespaces cannot be made here";
  build_recursion();
  for (const char* line : {"unshare -pf --mount-proc sonde record -e cpu-clock:u -F 199 -g ./recursion 500 300",
                           "sonde record -e cpu-clock:u -F 199 -g unshare -pf ./recursion 500 300"}) {
    succeed(line);
    expect_exact(500);
  }
}

TEST_F(CopiedStacks, PastALimitAreMarkedAndExplained) {
  build_recursion();
  EXPECT_THAT(attempt("record -F 99 -g ./recursion 9000 400").err, HasSubstr("more than the 8000 frames"));
  EXPECT_GE(judge().truncated, 5);
  EXPECT_EQ(judge().wrong, 0);
  EXPECT_THAT(attempt("gcc -O2 -DROOM=4000 $PROGRAMS/changing_recursion.c -o large; ulimit -s 16384; record -F 19 -g "
                      "./large 2500 700")
                  .err,
              HasSubstr("deeper than the 8192 KB"));
  EXPECT_EQ(judge().wrong, 0);
}

TEST_F(CopiedStacks, OfGoReachTheStartOfTheGoroutine) {
  write("deep.go", R"(package main
import "syscall"
//go:noinline
func descend(depth int) int {
  var room [256]int
  if depth > 0 { room[depth%256] = descend(depth - 1); return room[7] }
  for used := (syscall.Rusage{}); used.Utime.Nano() < 3e8; syscall.Getrusage(0, &used) {
    for i := 0; i < 1e7; i++ { room[i%256]++ }
  }
  return room[3]
}
func main() { descend(400) })");
  succeed("GOCACHE=$PWD/cache go build -ldflags='-s -w' -o program deep.go; record -F 299 -g ./program");
  EXPECT_GE(share("main.descend;main.main;runtime.main;runtime.goexit", "sonde script"), 85);
}

TEST_F(CopiedStacks, AreNotGivenToSamplesOfAnotherEvent) {
  write("twins.c", R"(
    #include "burn.h"
    volatile long watched, other;
    REAL static void touch(volatile long* word) { *word = 1; for (volatile int i = 0; i < 20; i = i + 1); }
    REAL static void middle(volatile long* word) { volatile char room[20000]; room[0] = 1; touch(word); room[1] = 1; }
    REAL static void only_watched(void) { middle(&watched); NO_TAIL_CALL; }
    REAL static void only_other(void) { for (int i = 0; i < 2000; ++i) middle(&other); }
    int main(void) { while (cpu_ms() < 500) { only_watched(); only_other(); } return 0; })");
  const std::string stacks = succeed(R"(gcc -O2 -no-pie -I$PROGRAMS twins.c -o twins
    watched=0x$(nm twins | awk '$3 == "watched" { print $1 }')
    sonde record -g -e cpu-clock/period=100000/u -e mem:$watched:w:u -o perf.data ./twins
    sonde script -F event,ip,sym | awk -v RS= '/mem:/' | sort | uniq -c)");
  EXPECT_THAT(stacks, AllOf(HasSubstr(" touch"), Not(HasSubstr("only_other"))));
}

TEST_F(CopiedStacks, ShowInTop) {
  build_recursion();
  const std::string screen = succeed(R"(./recursion 500 20000 & job=$!
    timeout 100 sonde top --stdio -e cpu-clock:u -F 199 -g -d 0.3 -p $job | grep -m 1 '] work' || true; kill $job)");
  EXPECT_THAT(screen, HasSubstr("] work"));
}

TEST_F(CopiedStacks, OfWaitsAreWhole) {
  write("waiter.c", R"(
    #include <unistd.h>
    #include "burn.h"
    REAL static void descend(int depth) {
      volatile char room[2000];
      room[0] = 1;
      if (depth) descend(depth - 1); else for (int i = 0; i < 60; ++i) usleep(2000);
      room[1] = room[0];
    }
    int main(void) { descend(100); return 0; })");
  succeed("gcc -O2 -I$PROGRAMS waiter.c -o waiter; sonde record --off-cpu -o perf.data ./waiter");
  EXPECT_GE(share("descend;main", "sonde script"), 80);
}

TEST_F(CopiedStacks, PassTheKernelsReturnProbes) {
  if (!may_add_uprobes()) GTEST_SKIP() << "uprobes cannot be added here";
  succeed(R"(gcc -O2 $PROGRAMS/deep_stack.c -o program; group=deep_$$
    trap 'sonde probe -q -d "$group:*"' EXIT
    sonde probe -q --uretprobe -x ./program -a "$group:out=descend%return"
    sonde record -e cpu-clock:u -e "$group:*" -F 999 -g ./program 3)");
  EXPECT_GE(share("descend;descend;descend;main", "sonde script"), 90);
}

TEST_F(WholeStacks, AreExactWithoutPrivilegesUnderPause) {
  build_recursion();
  for (const char* where : {"", "thread"}) {
    succeed(fmt::format("{} sonde record --pause -o perf.data sh -c './recursion 3000 500 {}; true'",
                        without_privileges, where));
    expect_exact(3000);
    EXPECT_THAT(stored().samples(), AllOf(::testing::Ge(30), ::testing::Le(60)));
  }
}

TEST_F(WholeStacks, UnderPauseLeaveAProgramItsSignalsAndItsStatus) {
  write("signals.py", R"(import os, signal, sys, time
got = []
signal.signal(signal.SIGUSR1, lambda *_: got.append(1))
signal.signal(signal.SIGWINCH, lambda *_: got.append(2))
def burn():
    start = time.process_time()
    while time.process_time() < start + 0.4: sum(range(100000))
burn()
os.kill(os.getpid(), signal.SIGUSR1); os.kill(os.getpid(), signal.SIGWINCH)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
burn()
print(got); sys.exit(7))");
  const Outcome outcome = attempt("sonde record --pause -e cpu-clock:u -o perf.data python3 signals.py");
  EXPECT_EQ(outcome.out, "[1, 2]\n");
  EXPECT_EQ(outcome.status, 7);
  EXPECT_THAT(stored().samples(),
              AllOf(::testing::Ge(60), ::testing::Le(110)));  // Also of the time with the signal blocked.
}

TEST_F(WholeStacks, UnderPauseLetGoPreemptItsGoroutines) {
  write("collect.go", R"(package main
import ("runtime"; "time")
func main() {
  go func() { for {} }()
  for start := time.Now(); time.Since(start) < time.Second; { runtime.GC() }
})");
  succeed(
      "GOCACHE=$PWD/cache go build -o program collect.go; timeout 60 sonde record --pause -F 999 -o perf.data "
      "./program");
  EXPECT_GT(stored().samples(), 100);
}

TEST_F(WholeStacks, UnderPauseLetAnAttachedProcessRunOn) {
  build_recursion();
  const std::string status = succeed(R"(./recursion 500 20000 thread & job=$!
    until grep -q '^Threads:.2' /proc/$job/status; do sleep 0.01; done
    sonde record --pause -F 299 -e cpu-clock:u -o perf.data -p $job sleep 1; cat /proc/$job/task/*/status; kill $job)");
  expect_exact(500);
  EXPECT_THAT(status, AllOf(HasSubstr("R (running)"), Not(::testing::ContainsRegex("TracerPid:.[1-9]"))));
  EXPECT_THAT(attempt("sonde record --pause --call-graph fp true").err,
              HasSubstr("cannot use --pause with --call-graph"));
}

// procfs gives the stack pointer of a blocked thread, but not its frame pointer.
#ifdef __x86_64__
TEST_F(WholeStacks, OfAThreadThatWasAsleepAlreadyPassFramePointers) {
  write("sleeper.c", R"(
    #include <stdio.h>
    #include <unistd.h>
    #include "burn.h"
    REAL static void descend(int depth) {
      volatile char room[2000];
      room[0] = 1;
      if (depth) descend(depth - 1); else { fclose(fopen("ready", "w")); pause(); }
      room[1] = room[0];
    }
    int main(void) { descend(100); return 0; })");
  for (const char* level : {"-O0", "-O2"}) {
    const std::string stack = succeed(fmt::format(R"(gcc {} -fno-omit-frame-pointer -I$PROGRAMS sleeper.c -o sleeper
      rm -f ready; ./sleeper & job=$!; await ready; sleep 0.1
      sonde record --off-cpu -o perf.data -p $job sleep 0.2; kill $job; sonde script -F ip,sym)",
                                                  level));
    EXPECT_THAT(stack, AllOf(HasSubstr(" main\n"), HasSubstr(" _start\n"), Not(HasSubstr("truncated")))) << level;
  }
}

TEST_F(WholeStacks, CrossAnInterpreterInAssembly) {
  write("host.c", R"(
    #include "burn.h"
    long interpret(const unsigned char*, long, void (*)(void));
    REAL static void helper(void) { for (volatile int i = 0; i < 30; i = i + 1); }
    REAL static void run_script(void) { while (cpu_ms() < 300) interpret((const unsigned char[]){1, 3, 2, 0}, 20000, helper); }
    int main(void) { run_script(); return 0; })");
  succeed("gcc -O2 -I$PROGRAMS host.c $PROGRAMS/threaded_interpreter.S -o host; record -g ./host");
  EXPECT_GE(share("run_script;main", "sonde script"), 97);
  EXPECT_GE(share("helper;call_out;run_script", "sonde script"), 10);
  EXPECT_GE(share("multiply;run_script", "sonde script"), 10);
}

TEST_F(WholeStacks, Of32BitProgramsCrossTheirVdsoAndSignals) {
  if (run("gcc -m32 -O2 $PROGRAMS/deep_stack.c -o program && ./program").status != 0)
    GTEST_SKIP() << "32-bit programs do not run here";
  for (const char* how : {"-g", "--call-graph dwarf,32768"}) {
    succeed(fmt::format("record {} ./program 4", how));
    EXPECT_GE(share("descend;descend;descend;descend;main", "sonde script"), 97) << how;
    EXPECT_GE(share("on_signal;__kernel_sigreturn;__kernel_vsyscall", "sonde script"), 30) << how;
  }
}

TEST_F(WholeStacks, OfMuslReachTheStartOfAThread) {
  for (const char* linking : {"", "-static"}) {
    succeed(fmt::format("musl-gcc -O2 -fno-asynchronous-unwind-tables {} $PROGRAMS/changing_recursion.c -o recursion",
                        linking));
    for (const char* where : {"", "thread"}) {
      succeed(fmt::format("record -g ./recursion 10 100 {}", where));
      if (may_use_bpf()) expect_exact(10);
      EXPECT_EQ(judge().wrong, 0);
    }
  }
}
#endif

TEST_F(WholeStacks, CrossALibraryThatWasLoadedFromInsideAnotherFile) {
  write("library.c",
        "void inner(void) { for (volatile long i = 0; i < 100000; i = i + 1); }\nvoid outer(void) { inner(); __asm__ "
        "volatile(\"\"); }");
  write("loader.c", R"(
    #include <fcntl.h>
    #include <stdlib.h>
    #include <sys/mman.h>
    #include "burn.h"
    int main(int count, char** words) {  // FILE, the library's offset in it, and that of `outer` in the library.
      const long at = strtol(words[3], 0, 16), page = at & ~65535L;
      char* code = mmap(0, 65536, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(words[1], O_RDONLY), atol(words[2]) + page);
      while (cpu_ms() < 150) ((void (*)(void))(code + at - page))();
      return 0;
    })");
  succeed(
      R"(gcc -O1 -fno-inline -shared -fPIC -Wl,-Bsymbolic,-z,separate-code,-z,max-page-size=65536 library.c -o library.so
    gcc -O2 -I$PROGRAMS loader.c -o loader
    echo PK >bundle; cp loader appended; truncate -s 1M bundle appended; cat library.so >>bundle; cat library.so >>appended)");
  for (const char* line : {"./loader bundle", "./appended appended"}) {
    succeed(fmt::format("record -g {} 1048576 $(nm library.so | awk '$3 == \"outer\" {{ print $1 }}')", line));
    EXPECT_GE(share("inner;outer;main", "sonde script"), 85) << line;
    succeed("sonde archive -o packed.tar");
    EXPECT_GE(share("inner;outer;main", "sonde script -i packed.tar"), 85) << line;
  }
}

}  // namespace
}  // namespace sonde::testing
