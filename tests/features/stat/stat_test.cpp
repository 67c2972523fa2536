// `stat` and `evlist` on the kernel that the tests run on.
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "support/abilities.h"
#include "support/sandbox.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::Ge;
using ::testing::HasSubstr;
using ::testing::Le;
using ::testing::Not;

class LiveStat : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!testing::may_open_events()) GTEST_SKIP() << "events cannot be opened here";
  }

  void build_workload() const { box.must("gcc -O2 -I $PROGRAMS $PROGRAMS/touch_pages.c -o touch_pages"); }

  // The counts of `stat -j`, from the file "counts".
  std::vector<double> counts_of(std::string_view script) const {
    std::vector<double> counts;
    const std::string text = box.must(std::string(script) + "\ncat counts");
    for (const std::string_view line : split_list(text, '\n')) {
      counts.push_back(parse_real(nlohmann::json::parse(line)["counter-value"].get<std::string>()).value_or(0));
    }
    return counts;
  }

  Sandbox box;
};

TEST_F(LiveStat, TakesOptionsBeforeASubcommandButNotAProgramForOne) {
  EXPECT_THAT(box.must("sonde stat -e faults record -o d true; sonde stat -x, report -i d 2>&1"),
              HasSubstr(",faults,"));
  EXPECT_EQ(box.must("sonde stat -o report echo record"), "record\n");
  box.must("sonde stat -o rec record true; sonde stat report -i rec");
  EXPECT_EQ(box.must("ln -s /bin/echo record; PATH=.:$PATH sonde stat -e faults -- record this"), "this\n");
}

TEST_F(LiveStat, CountsAWorkloadAndItsChildren) {
  build_workload();
  const auto counts =
      counts_of("sonde stat -j -o counts -e '{task-clock,faults},user_time,duration_time' sh -c './touch_pages; true'");
  ASSERT_EQ(counts.size(), 4U);
  EXPECT_THAT(counts[0], AllOf(Ge(95), Le(2000)));
  EXPECT_THAT(counts[1], AllOf(Ge(3000), Le(3600)));
  EXPECT_GE(counts[2], 50e6);
  EXPECT_GE(counts[3], counts[0] * 0.9e6);
  EXPECT_LT(counts_of("sonde stat -j -o counts -i -e faults sh -c './touch_pages; true'").at(0), 1000);
}

TEST_F(LiveStat, IntervalsAddUpToTheSummary) {
  build_workload();
  std::vector<double> counts = counts_of("sonde stat -j -o counts -e faults -I 20 --summary ./touch_pages");
  ASSERT_GE(counts.size(), 3U);
  double sum = 0;
  for (const double count : std::span(counts).first(counts.size() - 1)) sum += count;
  EXPECT_EQ(sum, counts.back());
  EXPECT_EQ(counts_of("sonde stat -j -o counts -e cs -I 10 --interval-count 3 sleep 60").size(), 3U);
}

TEST_F(LiveStat, CountsOnlyWhileTheControlChannelSaysSo) {
  build_workload();
  const auto counts = counts_of(R"(mkfifo control ack
      echo 'say() { echo $1 >control; read -r _ <ack; }
            ./touch_pages; say enable; ./touch_pages; say disable; ./touch_pages' >job
      sonde stat -j -o counts -e faults -D -1 --control fifo:control,ack bash job)");
  EXPECT_THAT(counts.at(0), AllOf(Ge(3000), Le(4000)));
}

TEST_F(LiveStat, PassesOnTheWorkloadsStatus) {
  EXPECT_EQ(box.run("sonde stat sh -c 'exit 7'").status, 7);
  EXPECT_EQ(box.run("sonde stat sh -c 'kill -KILL $$'").status, 137);
  EXPECT_EQ(box.run("sonde stat -r2 sh -c 'test -e once || { touch once; exit 3; }'").status, 3);
  EXPECT_EQ(box.run("sonde stat --timeout 20 sleep 60").status, 0);
  const Outcome missing = box.run("sonde stat ./missing");
  EXPECT_NE(missing.status, 0);
  EXPECT_THAT(missing.err, Not(HasSubstr("elapsed")));
}

TEST_F(LiveStat, PrintsItsCountsAndThenDiesOfTheSignalThatStoppedIt) {
  const Outcome outcome = box.run("sonde stat -e cs sh -c 'kill -TERM $PPID; exec sleep 60'");
  EXPECT_EQ(outcome.status, 143);
  EXPECT_THAT(outcome.err, HasSubstr("seconds time elapsed"));
}

TEST_F(LiveStat, EndsWithTheProcessThatItAttachedTo) {
  EXPECT_THAT(box.must("sh -c 'until [ -e counts ]; do :; done; sleep 0.3' & sonde stat -x, -o counts --per-thread -e "
                       "cs -p $!; cat counts"),
              ContainsRegex("\n(ba)?s[a-z]+-[0-9]+,[^,]+,,cs"));
}

TEST_F(LiveStat, RunsItsHooksAroundEachRun) {
  EXPECT_EQ(box.must("sonde stat -n -r2 --pre 'echo pre' --post 'echo post' echo run"),
            "pre\nrun\npost\npre\nrun\npost\n");
  EXPECT_THAT(box.run("sonde stat -n --post false true").err, AllOf(HasSubstr("elapsed"), HasSubstr("--post failed")));
}

TEST_F(LiveStat, RefusesOptionsThatCannotWork) {
  for (const char* options : {"-A true", "--per-thread true", "-x, -j true", "--table true", "-D -1 true"}) {
    EXPECT_EQ(box.run(std::string("sonde stat ") + options).status, 129) << options;
  }
}

TEST_F(LiveStat, ReportsWhatItRecordedInAFileOrAPipe) {
  box.must(
      "sonde stat record -o d -x, -I 10 -e task-clock,faults sleep 0.05 2>live; sonde stat report -i d -x, 2>again; "
      "cmp live again");
  EXPECT_THAT(box.must("sonde stat record -e faults true | sonde stat report 2>&1"),
              ContainsRegex("[1-9][0-9]+ +faults"));
}

TEST_F(LiveStat, SharesItsFileFormatWithPerf) {
  if (box.run("perf stat -e cs true").status != 0) GTEST_SKIP() << "perf is not installed, or cannot count here";
  for (const auto& [writer, reader] : {std::pair("perf", "sonde"), {"sonde", "perf"}}) {
    const std::string faults = "2>&1 | awk '$2 ~ /^faults/ { print $1 }'";
    const std::string live = box.must(std::string(writer) + " stat record -o d -e faults true " + faults);
    EXPECT_THAT(live, ContainsRegex("^[1-9]"));
    EXPECT_EQ(box.must(std::string(reader) + " stat report -i d " + faults), live) << writer;
  }
}

TEST_F(LiveStat, EvlistDescribesEventsInPerfsWords) {
  box.must("sonde record -o d -e 'pair{cpu-clock:u,faults/period=10/u}' -F 99 true");
  EXPECT_EQ(box.must("sonde evlist -i d -g"), "pair{cpu-clock:u,faults/period=10/u}\n");
  EXPECT_EQ(box.must("sonde evlist -i d -F"),
            "cpu-clock:u: sample_freq=99\nfaults/period=10/u: sample_period=10\n"
            "# Tip: use 'perf evlist -g' to show group information\n");
  EXPECT_THAT(
      box.must("sonde evlist -i d -v"),
      ContainsRegex(
          "^cpu-clock:u: type: 1 \\(PERF_TYPE_SOFTWARE\\), size: [0-9]+, config: 0 \\(PERF_COUNT_SW_CPU_CLOCK\\), "
          "\\{ sample_period, sample_freq \\}: 99, sample_type: IP\\|TID\\|TIME\\|PERIOD\\|IDENTIFIER, "));
}

}  // namespace
}  // namespace sonde::testing
