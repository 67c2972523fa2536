// What `--sort waker` charges the waits of real programs to.
#include "base/text.h"
#include "support/recording_fixture.h"

namespace sonde::testing {
namespace {

class Wakers : public RecordingFixture {
 protected:
  void SetUp() override {
    RecordingFixture::SetUp();
    if (!may_use_tracepoints()) GTEST_SKIP() << "tracepoints cannot be used here";
    must(R"(cc -O2 "$PROGRAMS/held_up.c" -o held_up -pthread)");
  }

  // The percentage of these threads' sleep whose waker matches.
  double charged(std::string_view comm, std::string_view pattern) const {
    return parse_real(trim(must(fmt::format(R"(
      sonde report --stdio -q --no-children -g none -c {} -F period,state,waker | tee rows |
        awk '$2 == "waiting" {{ all += $1; $1 = $2 = ""; sub(/^ */, ""); if (/{}/) part = part + all - last; last = all }}
             END {{ print 100 * part / all }}')",
                                            comm, pattern))))
        .value_or(-1);
  }
};

TEST_F(Wakers, TheHolderOfALockIsChargedWithTheWholeQueue) {
  for (const char* stacks : {"", "--call-graph fp"}) {
    must(fmt::format("sonde record --off-cpu {} -o perf.data ./held_up convoy", stacks));
    EXPECT_GT(charged("worker", "^[0-9]+:source"), 60) << stacks << must("cat rows");
  }
}

TEST_F(Wakers, AStageOfAPipelineKeepsItsWakerAndNamesWhatHeldThatUp) {
  must("sonde record --off-cpu -o perf.data ./held_up pipeline");
  EXPECT_GT(charged("relay", "^[0-9]+:source .*pipeline"), 90) << must("cat rows");
  EXPECT_GT(charged("sink", "^[0-9]+:relay"), 90) << must("cat rows");
  EXPECT_GT(charged("sink", "held up by [0-9]+:source"), 60) << must("cat rows");
}

TEST_F(Wakers, AreRightInsideAPidNamespace) {
  if (run("unshare -pf --mount-proc true").status != 0) GTEST_SKIP() << "a pid namespace cannot be made here";
  must("unshare -pf --mount-proc sonde record --off-cpu -o perf.data ./held_up pipeline");
  EXPECT_GT(charged("relay", "^[0-9][0-9]?:source .*pipeline"), 90) << must("cat rows");
}

TEST_F(Wakers, TimersAreToldFromOtherProcessesAndFromExits) {
  must("sonde record --off-cpu -o perf.data ./held_up timers");
  EXPECT_GT(charged("source", "^.timer.$"), 90) << must("cat rows");

  // A kernel that tells of wakers outside the target gives the shell's name.
  succeed(
      "{ await ready; sleep 0.3; echo; } | sonde record --off-cpu -o perf.data sh -c ': >ready; exec ./held_up input'");
  EXPECT_GT(charged("source", "another process|:bash"), 90) << must("cat rows");

  must("sonde record --off-cpu -o perf.data sh -c 'sleep 0.3; :'");
  EXPECT_GT(charged("sh", "^[0-9]+:sleep"), 80) << must("cat rows");
}

}  // namespace
}  // namespace sonde::testing
