#include "support/recording_builder.h"
#include "support/recording_fixture.h"

namespace sonde::features {
namespace {

using ::testing::HasSubstr;

class Archiving : public testing::RecordingFixture {
 protected:
  // Leaves the machine as another would be: without the programs, their debug files or the recorder's cache.
  void move_elsewhere() const { must("rm -rf a.out a.debug .debug"); }
  std::string report(std::string_view input) const {
    return must(fmt::format("sonde report --stdio -s dso,sym,srcline -i {}", input));
  }
};

TEST_F(Archiving, AnArchiveGivesTheSameReportWithoutTheMachine) {
  for (const char* id : {"sha1", "none"}) {
    succeed(fmt::format(R"(build -g -Wl,--build-id={}
      objcopy --only-keep-debug a.out a.debug; strip a.out; objcopy --add-gnu-debuglink=a.debug a.out
      record -g ./a.out 100; sonde archive -i perf.data -o packed.tar.zst)",
                        id));
    const std::string expected = report("perf.data");
    const std::string script = must("sonde script --header -i perf.data");
    ASSERT_THAT(expected, HasSubstr("recorded_job.c:"));
    move_elsewhere();

    EXPECT_NE(report("perf.data"), expected);
    EXPECT_EQ(report("packed.tar.zst"), expected) << id;
    EXPECT_EQ(must("cat packed.tar.zst | sonde script --header -i -"), script);
    EXPECT_EQ(must("sonde evlist -i packed.tar.zst; stat -c %a packed.tar.zst"), "cpu-clock:u\n600\n");
  }
}

TEST_F(Archiving, PerfsFormFillsACacheThroughTarOrUnpack) {
  succeed("build -g; record ./a.out 100; sonde archive");
  const std::string expected = report("perf.data");
  move_elsewhere();
  must("mkdir .debug; tar -C .debug -xf perf.data.tar.bz2");
  EXPECT_EQ(report("perf.data"), expected);
  EXPECT_GT(share("work"), 80);

  move_elsewhere();
  EXPECT_THAT(run("sonde report -i perf.data.tar.bz2").err, HasSubstr("sonde archive --unpack perf.data.tar.bz2"));
  must("sonde archive --unpack");
  EXPECT_EQ(report("perf.data"), expected);
}

TEST_F(Archiving, LeavesOutTheListedBuilds) {
  succeed(
      R"(build; record ./a.out 100; sonde buildid-list -i perf.data | grep a.out | tr a-f A-F | sed 's/$/\r\n/' >known)");
  EXPECT_THAT(must("sonde archive; tar -tf perf.data.tar.bz2"), HasSubstr("a.out"));
  EXPECT_THAT(must("sonde archive --exclude-buildids known; tar -tf perf.data.tar.bz2"),
              ::testing::Not(HasSubstr("a.out")));
  EXPECT_THAT(run("echo a.out >known; sonde archive --exclude-buildids known").err, HasSubstr("not a build id"));
}

TEST_F(Archiving, AJitMapTravelsWithARecordingThatDidNotKeepIt) {
  testing::RecordingBuilder()
      .exec(1, 5'000'001, "node")
      .map(2, 5'000'001, 0x1000, 0x1000, "//anon")
      .sample(3, 5'000'001, {0x1010})
      .write(path("perf.data"));
  must(R"(mkdir -p root/tmp; echo '1000 20 generated' >root/tmp/perf-5000001.map
    sonde archive -i perf.data --symfs root; rm -r root)");
  EXPECT_THAT(report("perf.data.tar.zst"), HasSubstr("generated"));
}

TEST_F(Archiving, ACompressedRecordingOpensAsItIs) {
  succeed("build -g; record ./a.out 100; rm -r .debug; gzip -k perf.data; xz -k perf.data; zstd -q perf.data");
  must("mkdir run; cp perf.data run/monday; tar -czf by-hand.tgz run");
  const std::string expected = report("perf.data");
  for (const char* name : {"perf.data.gz", "perf.data.xz", "perf.data.zst", "by-hand.tgz"}) {
    EXPECT_EQ(report(name), expected) << name;
  }
  EXPECT_THAT(run("cp perf.data run/tuesday; tar -cf two.tar run; sonde report -i two.tar").err,
              HasSubstr("it holds 2 recordings"));
  EXPECT_THAT(run("echo hello | gzip >text.gz; sonde report -i text.gz").err, HasSubstr("not a perf.data recording"));
}

TEST_F(Archiving, AHostileArchiveWritesNothingAndAHugeOneIsRefused) {
  testing::RecordingBuilder().sample(1, 7, {1}).write(path("perf.data"));
  must(R"(mkdir work; mkfifo pipe; ln -s /etc link; echo x >victim
    tar -P -cf work/evil.tar --transform 's,^victim,../escaped,' perf.data pipe link victim
    cd work; sonde report -i evil.tar; sonde archive --unpack evil.tar || true; test ! -e ../escaped; test $(ls) = evil.tar)");

  const testing::Outcome bomb = run("head -c 400M /dev/zero | zstd | sonde report -i -");
  EXPECT_EQ(bomb.status, 1);
  EXPECT_THAT(run("(cat perf.data; head -c 400M /dev/zero) | zstd | sonde report -i -").err, HasSubstr("2,000 times"));
  EXPECT_THAT(
      run("echo sonde archive 2 >sonde-archive; tar -cf new.tar sonde-archive perf.data; sonde script -i new.tar").err,
      HasSubstr("a later version"));
}

TEST_F(Archiving, AnArchiveThatIsCutShortStillGivesItsRecording) {
  succeed("build -g; record -g ./a.out 100; sonde archive -o whole.tar.gz; head -c -200000 whole.tar.gz >cut.tar.gz");
  const testing::Outcome cut = run("sonde script -F time -i cut.tar.gz");
  EXPECT_EQ(cut.out, must("sonde script -F time -i perf.data"));
  EXPECT_THAT(cut.err, HasSubstr("cut.tar.gz is cut short or damaged at byte"));
}

}  // namespace
}  // namespace sonde::features
