// What a recorder leaves in the build-id cache, and which files of generated code it and its readers believe.
#include "support/recording_builder.h"
#include "support/recording_fixture.h"

namespace sonde::features {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class CacheFilling : public testing::RecordingFixture {};

TEST_F(CacheFilling, AKilledRecorderHasKeptItsPrograms) {
  for (const char* id : {"sha1", "none"}) {
    succeed(fmt::format(R"(rm -rf .debug done; build -Wl,--build-id={} -o job
      sonde record -e cpu-clock:u -F 999 -o perf.data sh -c 'echo $$ >pid; exec ./job 300 60' & recorder=$!
      await done; until [ -e .debug/$PWD/job/*/elf ]; do sleep 0.02; done
      kill -9 $recorder; wait $recorder || :; kill $(<pid) || :; rm job; build -DWORK=deployed -o job)",
                        id));
    EXPECT_GT(share("work", "sonde script"), 80) << id;
  }
}

TEST_F(CacheFilling, RecordersThatRaceLeaveOneWholeEntry) {
  succeed(R"(build -o job; for n in 1 2 3 4; do cp job job$n; done
    for n in 1 2 3 4; do record -o $n.data ./job$n 50 & done; wait)");
  EXPECT_EQ(must("find .debug -type f -path '*/job*' -exec cmp job {} ';' -printf '%f\\n'"), "elf\n");
  EXPECT_EQ(must("find .debug -name '.sonde*' -o -type d -empty"), "");
}

TEST_F(CacheFilling, ASeriesKeepsOnlyWhatItsFilesAndOtherRecordingsNeed) {
  succeed(R"sh(for n in 1 2 3 4 5 6; do build -DWORK=work$n -o job$n; done
    perf buildid-cache -a job1; mkfifo control ack; mkdir series
    record -o series/perf.data --switch-output --switch-max-files=2 --control fifo:control,ack bash -c '
      for n in 1 2 3 4 5 6; do
        ./job$n 80; [ $n = 6 ] && break
        echo snapshot >control; read -r _ <ack
        [ $n != 2 ] || { until [ -e .debug/$PWD/job2/*/elf ]; do sleep 0.02; done; sonde buildid-cache -a job2; }
        [ $n != 3 ] || mv $(ls series/perf.data.2* | tail -1) moved.data
      done'
    rm job?)sh");
  EXPECT_EQ(must("sonde buildid-cache -l | grep -o 'job.$' | xargs"), "job1 job2 job3 job5 job6\n");
  EXPECT_GT(share("work3", "sonde script -i moved.data"), 70);
  EXPECT_GT(share("work6", "sonde script -i $(ls series/perf.data.2* | tail -1)"), 70);
}

class JitOwnership : public testing::RecordingFixture {
 protected:
  void SetUp() override {
    RecordingFixture::SetUp();
    if (!IsSkipped()) must(R"(cc -O2 -I"$PROGRAMS" "$PROGRAMS/mapping_runtime.c" -o runtime)");
  }
  // `map` is the path of the latest runtime's map.
  std::string with_map(std::string_view script) const {
    return succeed(fmt::format("map() {{ echo /tmp/perf-$(<pid).map; }}\n{}", script));
  }
  void TearDown() override { run("[ ! -e pid ] || rm -f /tmp/perf-$(<pid).map"); }
};

TEST_F(JitOwnership, AMapFromBeforeTheProcessNamesNothing) {
  with_map(R"(record bash -c 'echo 10000000 80 earlier >/tmp/perf-$$.map; touch -d "3 seconds ago" /tmp/perf-$$.map
    exec ./runtime 150 -')");
  const testing::Outcome report = run("sonde report --stdio");
  EXPECT_THAT(report.out, Not(HasSubstr("earlier")));
  EXPECT_THAT(report.err, HasSubstr("before that process began"));
}

TEST_F(JitOwnership, ALaterProcessWithTheIdChangesNoName) {
  with_map("record ./runtime 150 own; sleep 0.02; echo 10000000 80 later >>$(map)");
  EXPECT_GT(share("own", "sonde script"), 80);
  with_map("echo 10000000 80 later >$(map)");
  EXPECT_GT(share("own", "sonde script"), 80);
  must("rm -r .debug");
  EXPECT_EQ(share("later", "sonde script"), 0);
  EXPECT_GT(share("later", "sonde script -f"), 80);
}

TEST_F(JitOwnership, AProcessThatOutlivesTheRecordingMayNameItsCodeAfterwards) {
  with_map(R"(./runtime 1 + late & runtime=$!; await pid
    record -p $runtime -- sh -c 'until [ $(stat -c %s perf.data) -gt 16000 ]; do sleep 0.05; done'; touch go; wait)");
  EXPECT_GT(share("late", "sonde script"), 80);
}

TEST_F(JitOwnership, ADumpThatIsOverwrittenKeepsItsNames) {
  succeed(R"(cc -O2 -I"$PROGRAMS" "$PROGRAMS/dumping_runtime.c" -o dumper; record ./dumper $PWD
    sleep 0.02; sed -i s/generated_loop/somebody_elses/ jit-*.dump)");
  EXPECT_GT(share("generated_loop", "sonde script"), 80);
  must("rm -r .debug");
  EXPECT_EQ(share("somebody_elses", "sonde script"), 0);
}

TEST_F(JitOwnership, AContainersCodeIsNeverNamedFromOurMap) {
  if (!may_make_containers()) GTEST_SKIP() << "namespaces cannot be made here";
  with_map(R"(record bash -c 'echo 10000000 80 the_hosts >/tmp/perf-$$.map
    exec unshare -Urm sh -c "mount -t tmpfs none /tmp && exec ./runtime 300 -"')");
  EXPECT_EQ(share("the_hosts", "sonde script"), 0);
}

TEST_F(JitOwnership, TopLearnsNamesAsTheyCome) {
  with_map(R"(./runtime 100000 first & runtime=$!; trap 'kill $runtime' EXIT; await pid; : >screens
    shown() { until grep -q "[0-9]%.*$1" screens; do sleep 0.05; done; }
    { shown first; echo 10000000 80 second >>$(map); shown second
      echo 10000000 80 written_afresh_by_a_tool >$(map); shown afresh; echo q; } |
      timeout 100 sonde top -e cpu-clock:u -d 0.1 -z -p $runtime >screens)");
  EXPECT_THAT(must("tac screens | sed /PerfTop/q"), Not(HasSubstr("first")));
}

TEST(DeferredChains, AreResolvedByTheMapsOfTheirOwnTime) {
  namespace marker = perfdata::chain_marker;
  testing::RecordingBuilder recording({testing::timer_event(perfdata::sample_field::callchain)});
  recording.events[0].attr.defer_callchain = 1;
  const std::vector<uint64_t> in_kernel = {marker::kernel, 9, marker::user_deferred, 1}, in_user = {0x1010};
  perfdata::Sample sample{{7, 7, 3}};
  sample.callchain = perfdata::Packed(in_kernel);
  recording.exec(1, 7, "old").map(2, 7, 0x1000, 0x1000, "/no/old").add(sample);
  recording.exec(4, 7, "new").map(5, 7, 0x1000, 0x1000, "/no/new");
  recording.add(perfdata::DeferredChainRecord{1, perfdata::Packed(in_user)}, {7, 7, 6});
  const testing::Sandbox sandbox;
  recording.write(sandbox.path("perf.data"));

  const std::string text = sandbox.must("sonde script -F comm,ip,dso");
  EXPECT_THAT(text, ::testing::AllOf(::testing::StartsWith("old"), HasSubstr("(/no/new)"), Not(HasSubstr("/no/old"))));
}

}  // namespace
}  // namespace sonde::features
