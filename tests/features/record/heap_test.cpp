// `record --heap`, through to what the readers make of it.
#include "support/recording_fixture.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class Heap : public RecordingFixture {
 protected:
  using Megabytes = std::map<std::string, double>;

  void build_sites() const { must(R"(c++ -O2 "$PROGRAMS/heap/sites.cpp" -o sites -pthread)"); }
  void build(std::string_view name, std::string_view options = "") const {
    must(fmt::format(R"(cc -O2 {1} "$PROGRAMS/heap/{0}.c" -o {0})", name, options));
  }

  // By the function that called the allocator, of those with at least a megabyte.
  Megabytes megabytes(std::string_view options = "--heap") const {
    Megabytes sites;
    const std::string rows =
        must(fmt::format("sonde report --stdio -q --no-children -g none -F period,sym {}", options));
    for (std::string_view row : split_list(rows, '\n')) {
      const double size = parse_real(take_word(row)).value_or(0) / (1 << 20);
      take_word(row);
      if (size >= 1) sites[std::string(trim(row))] = size;
    }
    return sites;
  }

  static void expect_near(const Megabytes& found, const Megabytes& expected) {
    EXPECT_EQ(found.size(), expected.size()) << ::testing::PrintToString(found);
    for (const auto& [site, size] : expected)
      EXPECT_NEAR(found.contains(site) ? found.at(site) : 0, size, size / 10) << site;
  }

  const Megabytes leaks{{"leak_by_malloc", 20},      {"leak_by_calloc", 12},   {"leak_by_new", 16},
                        {"leak_by_aligned_new", 12}, {"leak_by_memalign", 12}, {"leak_by_realloc", 16},
                        {"leak_by_mmap", 24},        {"leak_in_thread", 14},   {"leak_in_child", 18}};
};

TEST_F(Heap, EachWayToAllocateIsLiveAtThePeakOrOnlyAllocated) {
  build_sites();
  EXPECT_EQ(must("sonde record --heap -o perf.data sh -c 'exec ./sites'"), "done\n");

  expect_near(megabytes(), leaks);
  expect_near(megabytes("--heap=PEAK"), {{"spike", 200}});
  Megabytes allocated = leaks;
  allocated.insert({{"spike", 200}, {"churn", 100}});
  allocated["leak_by_realloc"] = 31;
  allocated["leak_by_mmap"] = 48;
  expect_near(megabytes("--heap=allocated"), allocated);
  EXPECT_THAT(must("sonde report --stdio --no-children -g none -s sym"),
              AllOf(ContainsRegex("# Heap: 14[0-9] MB live, 200 MB at the peak"),
                    ContainsRegex("(19|20)\\.[0-9] MB +2[01][0-9]{4} +... leak_by_malloc"), HasSubstr("-clock'")));
  EXPECT_THAT(must("sonde export --format folded"), AllOf(HasSubstr(";main;leak_by_mmap 25165824\n"),
                                                          Not(HasSubstr("[truncated]")), Not(HasSubstr("churn"))));
  EXPECT_THAT(must("cat perf.data | sonde script --heap=peak -F event,ip,sym | grep -c ' spike$'"), "200\n");
  EXPECT_THAT(must("sonde export --format jsonl --heap=peak | grep spike"),
              HasSubstr(R"("event":"heap-peak","unit":"bytes")"));
  EXPECT_EQ(must("sonde export --format pprof | gunzip | grep -aoE '(alloc|inuse)_(objects|space)'"),
            "alloc_objects\nalloc_space\ninuse_objects\ninuse_space\n");
  EXPECT_THAT(must("perf script -F event,ip,sym 2>&1"),
              ContainsRegex("heap-allocated: *\n[^\n]* leak_by_new\n[^\n]* main"));
}

TEST_F(Heap, OtherAllocatorsGiveTheSameAnswer) {
  build_sites();
  for (const char* library : {"libjemalloc.so.2", "libmimalloc.so.2", "libtcmalloc_minimal.so.4"}) {
    SCOPED_TRACE(library);
    const Outcome recorded = run(
        fmt::format("sonde record -q --heap -o perf.data sh -c 'LD_PRELOAD=$LD_PRELOAD:{0} exec ./sites'", library));
    EXPECT_EQ(recorded.out + recorded.err, "done\n");
    expect_near(megabytes(), leaks);
  }
}

TEST_F(Heap, AFailingNewStillThrowsAlsoInAPlugin) {
  write("plugin.cpp", R"(#include <cstdio>
#include <new>
extern "C" void try_new(unsigned long size) {
  char* volatile block = new (std::nothrow) char[size];
  std::puts(block ? "block" : "null");
  try { block = new char[size]; } catch (const std::bad_alloc&) { std::puts("thrown"); }
})");
  write("host.c", R"(#include <dlfcn.h>
int main() { if (dlerror()) return 1; ((void (*)(unsigned long))dlsym(dlopen("./plugin.so", RTLD_NOW), "try_new"))(1UL << 62); })");
  EXPECT_EQ(
      must("c++ -shared -fPIC plugin.cpp -o plugin.so; cc host.c -o host; sonde record --heap -o perf.data ./host"),
      "null\nthrown\n");
}

TEST_F(Heap, StacksOfCoroutinesAndDeepThreadsAreSafeAndWhole) {
  build("stacks", "-pthread");
  must("sonde record --heap -o perf.data ./stacks");
  expect_near(megabytes(), {{"leak_in_coroutine", 8}, {"leak_deep_down", 8}});
  EXPECT_EQ(must("sonde export --format folded | grep leak_deep_down | grep run_thread | grep -o ';descend' | wc -l"),
            "1000\n");
}

TEST_F(Heap, ACrashOfEitherSideKeepsWhatWasRecorded) {
  build("steady");
  EXPECT_EQ(run("sonde record --heap -o perf.data ./steady 1000 crash").status, 128 + SIGSEGV);
  expect_near(megabytes(), {{"leak", 15}});

  // The program is then left with a recorder that never empties its lanes.
  EXPECT_EQ(
      run(R"(sonde record --heap -o perf.data sh -c 'trap "" TERM; ./steady 1000 exit; sleep 1; kill -9 $PPID; ./steady 0 flood; echo went on' | cat)")
          .out,
      "went on\n");
  expect_near(megabytes(), {{"leak", 15}});
}

TEST_F(Heap, AFloodOfLargeBlocksLosesNone) {
  build("steady");
  must("sonde record --heap -o perf.data ./steady 0 flood");
  EXPECT_EQ(megabytes("--heap=allocated"), (Megabytes{{"flood", 100'000 / 8}}));
  EXPECT_EQ(megabytes(), Megabytes());
}

TEST_F(Heap, AProgramThatCannotBeSeenIntoIsNamedWithTheReason) {
  build("steady", "-static");
  const Outcome direct = run("sonde record --heap -o perf.data ./steady 1 exit");
  EXPECT_EQ(direct.status, 1);
  EXPECT_THAT(direct.err, HasSubstr("'./steady': it is statically linked"));
  EXPECT_THAT(run("sonde record --heap -o perf.data sh -c './steady 1 exit; ls'").err,
              HasSubstr("the allocations of 'steady' were not seen"));
  must("sonde record -o perf.data true");
  EXPECT_THAT(run("sonde report --heap").err, HasSubstr("recorded without --heap"));
}

TEST_F(Heap, DiffFailsOnAGrownLeakAndFlameTakesOneStep) {
  build("steady");
  must("for run in old:1000 same:1000 grown:1500; do sonde record --heap -o ${run%:*} ./steady ${run#*:} exit; done");
  EXPECT_EQ(run("sonde diff --heap --fail-above 10% old same").status, 0);
  const Outcome grown = run("sonde diff --heap --fail-above 10% old grown");
  EXPECT_EQ(grown.status, 1);
  EXPECT_THAT(grown.err, ContainsRegex("leak grew from 1[45].. MB to 2[23].. MB of heap-live"));
  EXPECT_THAT(must("sonde flame --heap -o page.svg -- ./steady 1000 exit; cat page.svg"),
              AllOf(ContainsRegex("1[45].. MB of heap-live"), Not(HasSubstr("churn"))));
}

TEST_F(Heap, PythonsAllocationsHaveItsFrames) {
  write("cache.py", R"(import os
kept = []
def remember(key): kept.append(str(key) * 2000)
for key in range(1000, 3000): remember(key)
os._exit(0)
)");
  must("sonde record --heap -o perf.data /usr/bin/python3 cache.py");
  EXPECT_NEAR(megabytes()["remember"], 15.4, 2);
}

TEST_F(Heap, ARunningProcessIsProbedAtACostThatIsSaid) {
  if (!may_use_bpf() || !may_add_uprobes()) GTEST_SKIP() << "needs the right to use BPF and uprobes";
  build("steady");
  const Outcome recorded =
      run("./steady 0 forever & until [ /proc/$!/exe -ef steady ]; do sleep 0.01; done; sleep 0.1\n"
          "sonde record --heap=4K -o perf.data -p $! -- sleep 0.5; kill $!");
  EXPECT_THAT(recorded.err, HasSubstr("the probes "));
  const std::string live = must("sonde export --format folded");
  EXPECT_THAT(live, ContainsRegex(";main;leak [0-9]+"));
  EXPECT_THAT(must("sonde export --format folded --heap=allocated"), HasSubstr(";main;churn "));
  EXPECT_FALSE(megabytes().contains("churn"));
}

}  // namespace
}  // namespace sonde::testing
