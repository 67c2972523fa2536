// A profile says what its samples leave out, and advice names the true cause.
#include "capture/session.h"
#include "support/recording_fixture.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

using Coverage = RecordingFixture;

TEST_F(Coverage, OfShortThreadsIsAccountedFor) {
  const Outcome recorded = attempt(R"(cc -O2 -pthread "$PROGRAMS/short_threads.c" -o errands && record ./errands 500)");
  const auto says_so = AllOf(HasSubstr("s of CPU time ("), HasSubstr("after it has run for a whole period"));

  EXPECT_THAT(recorded.err, says_so);
  const StoredRecording recording = stored();
  const double sampled = 1e9 / 999 * static_cast<double>(recording.samples());
  EXPECT_NEAR(sampled + recording.counts.unsampled.missed, recording.counts.unsampled.counted, 1e6);
  EXPECT_GE(recording.counts.unsampled.counted, 300'000'000U);
  const Outcome report = attempt("sonde report --stdio");
  EXPECT_THAT(report.out, HasSubstr("# Not sampled: "));
  EXPECT_THAT(report.err, says_so);
  EXPECT_THAT(must("sonde flame -o -"), says_so);
  EXPECT_THAT(must("sonde flame --format svg -o -"), says_so);
  EXPECT_EQ(run("perf script -i perf.data >/dev/null").err, "");
}

TEST_F(Coverage, OfUserCodeAloneIsShown) {
  succeed("build -o job; record ./job 60");
  EXPECT_THAT(attempt("sonde report --stdio").err, HasSubstr("only user code was sampled"));
  EXPECT_THAT(must("sonde flame -o -"), HasSubstr("only user code was sampled"));

  if (!may_sample_kernel()) GTEST_SKIP() << "the kernel cannot be sampled here";
  succeed("sonde record -e cpu-clock -o perf.data ./job 60");
  EXPECT_THAT(attempt("sonde report --stdio").err, Not(HasSubstr("only user code")));
}

TEST(LostSamples, AreBlamedOnBuffersOnlyIfOneWasFull) {
  EXPECT_THAT(capture::explain_live_loss(1, 99, true).remedy, HasSubstr("-m"));
  EXPECT_THAT(capture::explain_live_loss(1, 99, false).remedy, Not(HasSubstr("-m")));
}

TEST_F(Coverage, OfLostSamplesIsShownWithItsCause) {
  // The recorder is held still, so that its one small buffer must fill.
  const Outcome recorded = attempt(R"(build -o job
    record -F 5000 -m 2 sh -c 'kill -STOP $PPID; ./job 300; kill -CONT $PPID; ./job 200')");

  EXPECT_THAT(recorded.err, HasSubstr("the buffers filled"));
  EXPECT_THAT(must("sonde flame -o -"), HasSubstr("did not reach the recording"));
}

class Server : public RecordingFixture {
 protected:
  void SetUp() override {
    RecordingFixture::SetUp();
    if (!IsSkipped()) must(R"(cc -O2 "$PROGRAMS/titled_server.c" -o server)");
  }

  // Under a name that no other test's server has.
  Outcome with_pool(std::string_view script) const {
    return attempt(fmt::format(R"(name=pool-of-workers-$$; cp server $name; rm -f ready; ./$name pool & pid=$!
      trap 'kill $pid' EXIT; await ready
      {})",
                               script));
  }

  double percent_titled(std::string_view title) const {
    return std::stod(must(fmt::format(
        "sonde report --stdio -q -s cmdline | awk 'index($0, \"{}\") {{ n += $1 }} END {{ print n + 0 }}'", title)));
  }
};

TEST_F(Server, WhoseChildrenDoTheWorkIsNotCalledIdle) {
  EXPECT_THAT(with_pool("record -p $pid -- sleep 1").err,
              AllOf(HasSubstr("--with-children"), Not(HasSubstr("hardly ran"))));

  EXPECT_THAT(with_pool("record -p $pid --with-children -- sleep 1").err, Not(HasSubstr("--with-children")));
  EXPECT_GE(share("serve"), 80);
}

TEST_F(Server, IsFoundByName) {
  EXPECT_EQ(with_pool("record -p $name -- sleep 1").status, 0);
  EXPECT_GE(share("serve"), 80);
  EXPECT_THAT(attempt("record -p no-such-name -- true").err, HasSubstr("there is no process named 'no-such-name'"));
  EXPECT_THAT(attempt("sonde trace -i perf.data -p job").err, HasSubstr("cannot use a name for -p on a recording"));
}

TEST_F(Server, IsDrawnByFlame) {
  for (const std::string_view target : {"-p $name", "--pid $pid --with-children"}) {
    const Outcome drawn = with_pool(fmt::format("sonde flame -o x.folded {} -- sleep 0.5 && cat x.folded", target));
    EXPECT_THAT(drawn.out, HasSubstr(";main;serve")) << drawn.err;
  }
  const Outcome interrupted = with_pool(R"(sonde flame -o y.folded -p $name --save saved.data & await saved.data
    sleep 0.5; kill -INT $!; wait $!; cat y.folded)");
  EXPECT_THAT(interrupted.out, HasSubstr(";main;serve")) << interrupted.err;
  // With -i they filter.
  EXPECT_THAT(must("sonde flame -i saved.data --format folded -p '^serve$'"), HasSubstr(";main;serve"));
  EXPECT_EQ(must("sonde flame -i saved.data --format folded --pid 1"), "");
}

TEST_F(Server, IsChargedToTheTitleThatItHadAtTheTime) {
  succeed("record --cmdline ./server phases ..........");
  EXPECT_NEAR(percent_titled("server: load"), 50, 20);
  EXPECT_NEAR(percent_titled("server: index"), 50, 20);
}

TEST_F(Server, WhoseTitleChangesTooFastIsChargedToWhatAllTitlesShare) {
  succeed("record --cmdline ./server queries ..........");
  EXPECT_GE(percent_titled("server: ann ..."), 70);
}

}  // namespace
}  // namespace sonde::testing
