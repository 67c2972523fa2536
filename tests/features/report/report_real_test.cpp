// report on recordings of a real program whose split of time is known.
#include <gmock/gmock.h>

#include "base/lines.h"
#include "support/sandbox.h"

namespace sonde::features {
namespace {

class ReportOfRealRun : public ::testing::Test {
 protected:
  void record(std::string_view recorder, std::string_view after_build = "") {
    sandbox.must("cc -O1 -fno-omit-frame-pointer $PROGRAMS/known_split.c -o split\n" + std::string(after_build) + "\n" +
                 std::string(recorder) + " record -q -e cpu-clock:u -F 2000 --call-graph fp ./split");
  }
  double number_from(const std::string& script) { return parse_real(trim(sandbox.must(script))).value_or(-1); }

  testing::Sandbox sandbox;
};

TEST_F(ReportOfRealRun, GivesEachFunctionItsShare) {
  record("sonde");
  sandbox.must("sonde report -q -g none -s sym | tr -d % >rows");
  EXPECT_NEAR(number_from("awk '$4 == \"heavy\" { print $2 }' rows"), 60, 10);
  EXPECT_NEAR(number_from("awk '$4 == \"light\" { print $2 }' rows"), 40, 10);
  EXPECT_NEAR(number_from("awk '$4 == \"outer\" { print $1 }' rows"), 80, 10);
}

TEST_F(ReportOfRealRun, GivesStrippedCodeOneRowForEachFunctionAndSaysSo) {
  record("sonde", "strip split");
  const testing::Outcome report =
      sandbox.run("sonde report --no-children -g none -d split --percent-limit 2 | grep -c '] 0x'");
  EXPECT_EQ(report.out, "2\n");
  EXPECT_THAT(report.err, ::testing::HasSubstr("/split"));
}

TEST_F(ReportOfRealRun, MatchesDebiansPerfOnPerfsRecording) {
  if (!testing::is_installed("perf")) GTEST_SKIP() << "perf is not installed";
  record("perf");
  // Only the program's own samples: perf versions differ on which of libc's aliases to show. Rows go by symbol,
  // as perf applies -S to a row's first sample alone.
  for (const std::string options :
       {"--no-children -g none -n --show-total-period -s comm,sym",
        "--no-children -g folded,1,callee,count -s sym --max-stack 2",
        "--no-children -g fractal,5 -s pid,dso,sym --max-stack 2",
        "--no-children -g graph,5,callee -s sym --max-stack 2", "-g none -F sample,period,sym -t ,"}) {
    const std::string command = " report --stdio --no-inline -S heavy,light " + options + " | grep -v '^#' | cat -s";
    const std::string expected = sandbox.must("perf" + command + " | sed 's/ *- *- *$//; s/ *$//'");
    EXPECT_THAT(expected, ::testing::HasSubstr("heavy"));
    EXPECT_EQ(sandbox.must("sonde" + command + " | sed 's/ *$//'"), expected) << options;
  }
}

}  // namespace
}  // namespace sonde::features
