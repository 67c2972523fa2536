#include <gmock/gmock.h>

#include "support/recording_fixture.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

using Daemon = RecordingFixture;

TEST_F(Daemon, FollowsItsConfigurationAndLeavesWholeFiles) {
  const Outcome outcome = run(R"sh(
    daemon() { sonde daemon "$@" --config config; }
    session() { printf '[session-%s]\r\nrun = -e cpu-clock:u %s sleep 150\r\n' "$@"; }
    configure() { { echo "[daemon]"; echo "base = $PWD/base"; cat; } >new; mv new config; }
    await() { until "$@" >/dev/null; do sleep 0.05; done; }
    { session turning --switch-output; session plain ''; } | configure
    daemon start; trap 'daemon stop 2>/dev/null || true' EXIT
    await daemon ping
    daemon -x@ | cut -d@ -f2,3 | sed "s|$PWD||"
    daemon start || echo refused
    daemon signal || true
    daemon ping --session absent || true

    session plain '-F 50' | configure
    has_changed() { [ "$(daemon -x@ | cut -d@ -f2,3 | tail -n +2)" = 'plain@-e cpu-clock:u -F 50 sleep 150' ]; }
    await has_changed; await daemon ping
    pids=$(daemon -x@ | tail -n +2 | cut -d@ -f1)
    daemon stop
    for pid in $pids; do [ ! -d /proc/$pid ]; done
    ls base/session-turning | grep -c 'perf.data.[0-9]'
    sonde evlist -F -i base/session-plain/perf.data | head -n 1
    daemon)sh");
  EXPECT_EQ(outcome.out,
            "daemon@/base\nplain@-e cpu-clock:u  sleep 150\nturning@-e cpu-clock:u --switch-output sleep 150\nrefused\n"
            "FAIL plain\nOK   turning\nFAIL absent\n2\ncpu-clock:u: sample_freq=50\n");
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("one runs there already"), HasSubstr("give it --switch-output"),
                                 HasSubstr("none runs"), Not(HasSubstr("warning: cannot read"))));
}

TEST_F(Daemon, RefusesAFolderThatOthersCanChange) {
  EXPECT_THAT(run("mkdir -m 777 base; touch config; sonde daemon start --config config --base base").err,
              HasSubstr("other users can change it"));
}

}  // namespace
}  // namespace sonde::testing
