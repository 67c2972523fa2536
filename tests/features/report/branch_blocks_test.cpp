// The straight runs of code between branches, in `report --total-cycles` and in `diff`.
#include <gmock/gmock.h>

#include "support/made_up_kernel.h"
#include "support/sandbox.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

class BranchBlocks : public ::testing::Test, protected Sandbox, MadeUpKernel {
 protected:
  BranchBlocks() {
    write("kallsyms", kallsyms());
    record("perf.data.old", 10);
    record("perf.data", 30);
  }

  // Four times over, main calls parse, which runs 8 bytes and calls scan, which runs 4 bytes in 10 cycles and returns.
  void record(const std::string& name, uint64_t parse_cycles) {
    RecordingBuilder built({timer_event(perfdata::sample_field::branch_stack)});
    built.events[0].attr.branch_sample_type = 1 << 3;
    add_map(built);
    const perfdata::Branch latest_first[] = {
        {.from = in_scan + 4, .to = in_parse + 13, .mispredicted = 1, .cycles = 10},
        {.from = in_parse + 8, .to = in_scan, .predicted = 1, .cycles = parse_cycles},
        {.from = in_main, .to = in_parse, .predicted = 1, .aborted = 1, .cycles = 5}};
    for (uint64_t time = 10; time < 14; ++time) {
      perfdata::Sample sample;
      sample.branches = perfdata::Packed<perfdata::Branch>(std::as_bytes(std::span(latest_first)));
      add_sample(built, {.pid = 7, .tid = 7, .time = time}, {in_parse + 13}, 1, 0, sample);
    }
    built.write(path(name));
  }
};

TEST_F(BranchBlocks, AreRankedByTheirCycles) {
  EXPECT_THAT(must("sonde report --total-cycles --kallsyms kallsyms -q"),
              ContainsRegex(R"(75.00% +120 +[0-9.]+% +30 +\[parse\+16 -> parse\+24\][^%]*25.00% +40 )"));
}

TEST_F(BranchBlocks, AreComparedByTheirMeanCycles) {
  EXPECT_THAT(
      must("sonde diff -c cycles --kallsyms kallsyms"),
      AllOf(ContainsRegex(R"(\[parse\+16 -> parse\+24\] +\+?20 )"), ContainsRegex(R"(\[scan\+16 -> scan\+20\] +0 )")));
}

TEST_F(BranchBlocks, ThatAlwaysTakeAsLongHaveNoSpread) {
  EXPECT_THAT(must("sonde diff -c cycles --cycles-hist --kallsyms kallsyms"),
              ContainsRegex(R"(parse\+24\] +\+?20 +± +0\.0% +█ )"));
}

TEST_F(BranchBlocks, HaveTheirOutcomesAddedUpInColumns) {
  EXPECT_EQ(must("sonde report --no-branch-stack --kallsyms kallsyms -q -s sym"
                 " -F callchain_branch_predicted,callchain_branch_abort,callchain_branch_cycles,sym | xargs"),
            "66.7% 4 180 [k] parse\n");
}

TEST_F(BranchBlocks, FormStreamsThatAreMatched) {
  EXPECT_THAT(must("sonde diff --stream --kallsyms kallsyms"),
              AllOf(HasSubstr("hot chain pair 1:"), ContainsRegex("hits: 100.00%.*hits: 100.00%")));
}

}  // namespace
}  // namespace sonde::testing
