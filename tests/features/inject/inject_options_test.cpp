// `inject -s` and the options that add build ids to mappings, on made-up recordings.
#include <sys/mman.h>

#include <gmock/gmock.h>

#include "support/sandbox.h"
#include "support/tracepoint_builder.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

TEST(InjectChoices, WeighEachSwitchByTheSleepThatFollowed) {
  const Sandbox sandbox;
  TracepointBuilder built;
  const size_t leaving = built.define("sched", "sched_switch", "prev_pid");
  const size_t slept = built.define("sched", "sched_stat_sleep", "pid");
  sandbox.write("kallsyms", built.map_kernel("in_read,in_poll"));
  const auto wake = [&](uint64_t time, uint64_t task, uint64_t delay) {
    const std::array<uint64_t, 3> raw{slept + 1, task};
    perfdata::Sample sample{{.pid = 1, .tid = 1, .time = time, .cpu = 0}};
    sample.period = delay;
    sample.raw = std::as_bytes(std::span(raw)).first(20);
    built.add(sample, slept);
  };
  built.hit(leaving, {.pid = 7, .tid = 7, .time = 1000, .cpu = 0}, {907}, {built.kernel_start + 0x10});
  wake(2000, 555, 1);  // Of a task that was not seen to leave.
  wake(3000, 907, 2000);
  built.hit(leaving, {.pid = 7, .tid = 7, .time = 4000, .cpu = 0}, {907}, {built.kernel_start + 0x110});
  wake(9000, 907, 5000);
  built.write(sandbox.path("perf.data"));

  EXPECT_EQ(squeezed_lines(sandbox.must("sonde inject -s -i perf.data -o slept.data; sonde script -i slept.data "
                                        "--kallsyms kallsyms -F tid,time,period,ip,sym | grep .")),
            "\n7 0.000003: 2000\nffffffff81000010 in_read\n7 0.000009: 5000\nffffffff81000110 in_poll\n");
  RecordingBuilder().write(sandbox.path("plain.data"));
  EXPECT_THAT(sandbox.run("sonde inject -s -i plain.data -o slept.data").err, HasSubstr("--off-cpu"));
}

TEST(InjectChoices, PutBuildIdsIntoMappings) {
  const Sandbox sandbox;
  const std::string own = sandbox.must("cp /bin/true job; sonde buildid-list -i job | tr -d '\\n'");
  const std::string known(40, 'a');
  RecordingBuilder built;
  built.events[0].attr.mmap = built.events[0].attr.mmap2 = 1;
  built.map(1, 7, 0x1000, 0x1000, "/gone/lib.so");
  const std::string job = sandbox.path("job");
  built.add(perfdata::MmapRecord{.pid = 7,
                                 .tid = 7,
                                 .start = 0x5000,
                                 .length = 0x1000,
                                 .path = job,
                                 .inode = std::stoull(sandbox.must("stat -c %i job")),
                                 .protection = PROT_EXEC},
            {7, 7, 2});
  built.sample(3, 7, {0x1010}).sample(4, 7, {0x5010}).write(sandbox.path("perf.data"));

  sandbox.must(fmt::format("sonde inject -B --known-build-ids '{} /gone/lib.so' -i perf.data -o ids.data", known));
  EXPECT_THAT(sandbox.must("sonde script -i ids.data --show-mmap-events"),
              AllOf(HasSubstr("<" + known + ">"), HasSubstr("<" + own + ">")));
  EXPECT_THAT(sandbox.must("sonde buildid-list -i ids.data"), HasSubstr(known + " /gone/lib.so"));
  EXPECT_EQ(sandbox.run("sonde inject --known-build-ids nothex -i perf.data -o ids.data").status, 129);
}

}  // namespace
}  // namespace sonde::testing
