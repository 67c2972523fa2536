// Probes that must count right and leave the program alive: returns, Go's entries, offsets, and other namespaces.
#include <unistd.h>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "probe/code/return_address.h"
#include "support/abilities.h"
#include "support/sandbox.h"

namespace sonde::probe {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

class ProgramSites : public ::testing::Test, protected testing::Sandbox {
 protected:
  std::string refusal(std::string_view words) const {
    const auto outcome = run(fmt::format("sonde probe -x ./app {}", words));
    EXPECT_NE(outcome.status, 0) << words;
    return outcome.err;
  }
};

class LiveSites : public ProgramSites {
 protected:
  void SetUp() override {
    if (!testing::may_add_uprobes()) GTEST_SKIP() << "may not add uprobes";
  }
  void TearDown() override { run(fmt::format("sonde probe -d '{}:*'", group)); }

  // $G is the test's group. `sums` gives each event's name, its count and the sum of its field r.
  std::string with_probes(std::string_view script) const {
    return must(fmt::format(R"(G={}
      sums() {{ sonde script -F event,trace | sed -E 's/^[^:]*:([^:]*):.* r=/\1 /' |
                awk '{{ n[$1]++; sum[$1] += $2 }} END {{ for (e in n) print e, n[e], sum[e] }}' | sort; }}
      {})",
                            group, script));
  }

  void build_go(std::string_view flags) const {
    write("main.go", R"(package main
      //go:noinline
      func descend(depth int) int {
        var room [4096]byte
        room[depth] = 1
        if depth > 1 { return descend(depth-1) + int(room[depth]) }
        return int(room[depth])
      }
      func main() {
        done := make(chan int)
        for i := 0; i < 10; i++ { go func() { done <- descend(10) }(); <-done }
      })");
    must(fmt::format("GOCACHE=$PWD/cache GOFLAGS= CGO_ENABLED=0 go build {} -o app main.go", flags));
  }

  std::string group = fmt::format("sonde_sites_{}", ::getpid());
};

TEST_F(ProgramSites, NeedLlvmOnlyWhereInstructionsMustBeRead) {
  must("g++ -O2 -w -pthread $PROGRAMS/ways_out.cpp -o app");
  const std::string probe = "SONDE_LIBLLVM=absent.so sonde probe -x ./app -D ";
  EXPECT_THAT(must(probe + "main"), StartsWith("p:probe_app/main "));
  for (const char* place : {"main+1", "main%return"}) {
    const auto outcome = run(probe + place);
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr("install LLVM"));
  }
}

TEST_F(LiveSites, CountEveryReturnWithItsValue) {
  for (const char* compiler : {"g++ -g -O2", "g++ -O2 -no-pie -fno-pie", "g++ -O0", "clang++ -O2 -g"}) {
    SCOPED_TRACE(compiler);
    must(fmt::format("{} -w -pthread $PROGRAMS/ways_out.cpp -o app", compiler));
    const std::string expected = must("./app | sort | tee expected");
    EXPECT_THAT(expected, HasSubstr("passes_on 15 300\n"));
    EXPECT_EQ(with_probes(R"(probes=()
      for name in $(cut -d' ' -f1 expected); do probes+=(-a "$G:$name=$name%return r=\$retval:s32"); done
      sonde probe -q -x ./app "${probes[@]}"
      sonde record -q -o perf.data -e "$G:*" ./app | sort | cmp - expected
      sums; sonde probe -q -d "$G:*")"),
              expected);
  }
}

TEST_F(LiveSites, CountReturnsInAStrippedProgram) {
  must("g++ -O2 -w -pthread $PROGRAMS/ways_out.cpp -o whole; strip -o app whole");
  EXPECT_EQ(with_probes(R"(for name in catches has_cold_part; do
        sonde probe -q -x ./app "$G:$name=$(sonde probe -x ./whole -D $name | sed 's/.*://')%return r=\$retval:s32"
      done
      sonde record -q -o perf.data -e "$G:*" ./app >/dev/null; sums)"),
            must("./app | grep -E '^(catches|has_cold_part)'"));
}

TEST_F(LiveSites, CountTailCallsThatCouldThrowAndAreListedAsOneReturn) {
  must("g++ -O2 -w -pthread $PROGRAMS/ways_out.cpp -o app");
  EXPECT_EQ(
      with_probes(
          R"(sonde probe -q -x ./app -a $G:a=is_pointed_at%return -a $G:b=ends_in_pointer%return -a $G:c=switches%return
      sonde stat -x, -e "$G:*" ./app 2>&1 >/dev/null | cut -d, -f1 | xargs
      sonde probe -l "$G:*" | sed 's/.*(on //; s/ in .*//')"),
      "20 15 20\nis_pointed_at%return\nends_in_pointer%return\nswitches%return\n");
  EXPECT_THAT(refusal("-D 'is_pointed_at%return $retval'"), HasSubstr("ends by jumping to throws"));
  EXPECT_THAT(must("sonde probe -x ./app --uretprobe -D 'is_pointed_at%return $retval'"), StartsWith("r:"));
  EXPECT_THAT(refusal("-D _start%return"), HasSubstr("never returns"));
}

TEST_F(LiveSites, CountAGoFunctionOnceThoughItsStackGrows) {
  if (!testing::is_installed("go")) GTEST_SKIP() << "needs go";
  for (const char* flags : {"", "-ldflags='-s -w'"}) {
    build_go(flags);
    EXPECT_EQ(
        with_probes(
            R"sh(sonde probe -q -x ./app -a $G:in='main.descend r=\1:s32' -a $G:out='main.descend%return r=$retval:s32'
        sonde record -q -o perf.data -e "$G:*" ./app; sums
        sonde probe -l "$G:*" | sed -E 's/.*\(on ([^@ ]*).*/\1/'; sonde probe -q -d "$G:*")sh"),
        "in 100 100\nout 100 550\nmain.descend\nmain.descend%return\n")
        << flags;
  }
  EXPECT_THAT(refusal("--uretprobe -D main.descend%return"), HasSubstr("crashes Go programs"));
}

#ifdef __x86_64__
TEST_F(ProgramSites, GoOnlyWhereAnInstructionStarts) {
  write("app.s", R"(.globl _start
    _start: call inlay; lea maybe(%rip), %rax; ud2
    .type inlay, @function
    inlay: .cfi_startproc; mov $0xc3c3c3c3, %eax; jmp 1f; .byte 0xc3, 0x90; 1: ret; .cfi_endproc; .size inlay, .-inlay
    .type maybe, @function
    maybe: test %edi, %edi; jne _start; ret; .size maybe, .-maybe)");
  must("gcc -nostdlib -static app.s -o app");
  const auto place = [&](std::string_view text) {
    return must(fmt::format("sonde probe -x ./app -D {} | sed 's/.*://'", text));
  };
  EXPECT_EQ(place("inlay%return"), place("inlay+9"));
  EXPECT_THAT(refusal("-D inlay+7"), HasSubstr("may be data"));
  EXPECT_THAT(refusal("-D maybe%return"), HasSubstr("only sometimes"));
  const uint64_t inlay = std::stoul(place("inlay"), nullptr, 16), maybe = std::stoul(place("maybe"), nullptr, 16);
  EXPECT_THAT(refusal(fmt::format("-D {:#x}%return", inlay + 5)), HasSubstr("no function starts there"));
  must("strip app");
  EXPECT_THAT(refusal(fmt::format("-D {:#x}", inlay + 1)), HasSubstr("middle of an instruction"));
  EXPECT_THAT(refusal(fmt::format("-D {:#x}", maybe + 1)), HasSubstr("neither a symbol nor an unwind entry"));
  EXPECT_EQ(place(fmt::format("{:#x}", inlay + 5)), fmt::format("{:#x}\n", inlay + 5));
}
#endif

TEST_F(ProgramSites, FindTheExitsOfArm64Code) {
  write("app.s", R"(.globl _start, shared
    _start: adr x0, choose; bl shared; bl relay; bl add_one; brk #0
    .macro function name; .type \name, %function; \name:
    .endm
    function choose
      cbz w0, 2f; adr x1, 1f; add x1, x1, w0, sxtb #2; br x1
      1: ret; 2: cmp w1, #1; b.eq 3f; b own
      3: mov x16, x2; br x16; .size choose, .-choose
    function own
      mov w0, #2; ret; .size own, .-own
    function relay
      b shared; .size relay, .-relay
    function shared
      ret; .size shared, .-shared
    function add_one
      ldxr w1, [x0]; add w1, w1, #1; stxr w2, w1, [x0]; cbnz w2, add_one; ret; .size add_one, .-add_one)");
  must("clang --target=aarch64-linux-gnu -fuse-ld=lld -nostdlib -static app.s -o app");
  const auto places = [&](std::string_view words) {
    return must(fmt::format("sonde probe -x ./app {} | cut -d' ' -f2 | sort", words));
  };
  EXPECT_EQ(places("-D choose%return"), places("-D choose+16 -D choose+36 -D own+4"));
  EXPECT_EQ(places("-D relay%return"), places("-D relay"));
  EXPECT_THAT(must("sonde probe -x ./app -D relay%return"), StartsWith("r:"));
  EXPECT_THAT(must("sonde probe -x ./app -D 'own%return r=$retval'"), HasSubstr(" r=%x0\n"));
  EXPECT_THAT(refusal("-D own+2"), HasSubstr("middle of an instruction"));
  EXPECT_THAT(refusal("-D add_one+4"), HasSubstr("atomic"));
}

TEST_F(LiveSites, TakeFilesFromAnotherMountNamespace) {
  write("main.c",
        "#include <unistd.h>\nvoid serve(void) {\n  sync(); // THERE\n}\nint main(void) { return pause(); }\n");
  EXPECT_EQ(with_probes(R"sh(mkdir box; cd box; sed s/THERE/outside/ ../main.c >main.c; gcc -g main.c -o service; cd ..
      unshare -m bash -c 'mount -t tmpfs none box; cd box; (echo; sed s/THERE/inside/ ../main.c) >main.c
        gcc -g -O1 main.c -o real; objcopy --only-keep-debug real real.debug; strip real
        objcopy --add-gnu-debuglink=real.debug real; ln -s $PWD/real service; : >../ready; exec ./service' &
      trap "kill $!" EXIT
      until [ "$(cat /proc/$!/comm)" = service ]; do kill -0 $!; sleep 0.05; done
      for way in "--target-ns $! -x $PWD/box/service" "--target-ns $! -x service" "-x /proc/$!/root$PWD/box/service" "-x /proc/$!/exe"; do
        sonde probe $way -L serve | grep -o '// .*'
        sonde probe $way -D serve | sed "s|.* /proc/$!/root$PWD/||; s/:.*//"
      done | sort | uniq -c | xargs
      sonde probe -q --target-ns $! -x $PWD/box/service $G:s=serve:1; sonde probe -l $G:s | grep -o 'on serve[^@]*@')sh"),
            "4 // inside 4 box/real\non serve:1@\n");
}

TEST(KernelReturnProbes, AreAvoidedWhereSeccompFiltersThem) {
  EXPECT_TRUE(filters_return_probes("6.11.0-9-generic"));
  EXPECT_FALSE(filters_return_probes("6.1.0-13-amd64"));
  EXPECT_FALSE(filters_return_probes("6.14.2"));
}

}  // namespace
}  // namespace sonde::probe
