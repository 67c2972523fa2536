// The options and fields of `script` that change how much of a sample is printed, and where.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/made_up_kernel.h"
#include "support/sandbox.h"

namespace sonde::testing {
namespace {

using ::testing::HasSubstr;

class ScriptChoices : public ::testing::Test, protected Sandbox, protected MadeUpKernel {
 protected:
  ScriptChoices() {
    write("kallsyms", kallsyms());
    add_map(built);
    built.exec(1, 7, "a-long-name");
    add_sample(built, {.pid = 7, .tid = 7, .time = 2'500'000'001, .cpu = 3}, {in_scan, in_parse, in_main}, 1, 0);
    add_sample(built, {.pid = 7, .tid = 7, .time = 3'000'000'000, .cpu = 3}, {in_emit, in_main}, 1, 1);
  }

  Outcome script(std::string_view options) const {
    built.write(path("perf.data"));
    return run(fmt::format("TZ=UTC-2 sonde script -i perf.data --kallsyms kallsyms {}", options));
  }

  RecordingBuilder built{
      {timer_event(perfdata::sample_field::callchain), timer_event(perfdata::sample_field::callchain, "cpu/../x/", 2)}};
};

TEST_F(ScriptChoices, TellTheTimeOfDayByTheStoredClock) {
  EXPECT_THAT(script("-F tod").err, HasSubstr("record with -k"));
  Bytes clock;
  ByteWriter(clock).write<std::array<uint64_t, 3>>({1, 86'399'000'000'000, 2'000'000'000});
  built.features.set(perfdata::Feature::clock_data, clock);
  EXPECT_EQ(script("-F tod,time").out,
            "1970-01-02 01:59:59.500000     2.500000: \n1970-01-02 02:00:00.000000     3.000000: \n");
  EXPECT_THAT(script("-F tod --ns").out, HasSubstr("01:59:59.500000001 \n"));
}

TEST_F(ScriptChoices, CutStacksColumnsAndAddresses) {
  EXPECT_EQ(script("-F ip,sym -S scan --stop-bt emit,parse").out,
            "\n\tffffffff81000310 scan\n\tffffffff81000210 parse\n\n");
  EXPECT_EQ(script("-F comm,cpu -S scan -L").out, "a-long-n   3 \n");
  EXPECT_EQ(script("-G -F ip -S 0xffffffff81000308 --addr-range 9").out, " ffffffff81000310\n");
  EXPECT_EQ(script("-G -F ip -S 0xffffffff81000308 --addr-range 8").out, "");
  EXPECT_EQ(script("-G -F ip --switch-on cpu-clock").out, " ffffffff81000410\n");
}

TEST_F(ScriptChoices, GiveEachEventAFileBesideTheRecording) {
  const Outcome outcome = script("-G -F ip,sym --per-event-dump");
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, HasSubstr("wrote 1 sample to perf.data.cpu-clock.dump"));
  EXPECT_EQ(must("cat perf.data.cpu-clock.dump"), " ffffffff81000310 scan\n");
  EXPECT_EQ(must("cat perf.data.cpu_.._x_.dump"), " ffffffff81000410 emit\n");
}

TEST_F(ScriptChoices, ShowWhatABpfProgramWrote) {
  perfdata::Event output = timer_event(perfdata::sample_field::raw, "bpf-output");
  output.attr.config = perfdata::software_event::bpf_output;
  built = RecordingBuilder({output});
  perfdata::Sample sample{{.pid = 7, .tid = 7, .time = 1, .cpu = 0}};
  sample.raw = as_bytes(std::string_view("hello, you\0\0", 12));
  built.add(sample);
  EXPECT_EQ(script("-F bpf-output").out,
            "\n      BPF output: 0000: 68 65 6c 6c 6f 2c 20 79  hello, y\n"
            "                  0008: 6f 75 00 00              ou..\n"
            "      BPF string: \"hello, you\"\n\n");
}

}  // namespace
}  // namespace sonde::testing
