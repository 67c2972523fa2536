// A wait counts for the part of it that lies in a span of time, in every reader.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "capture/waits/wait_stage.h"
#include "perfdata/wait_sample.h"
#include "support/sandbox.h"
#include "support/tracepoint_builder.h"

namespace sonde::testing {
namespace {

using ::testing::HasSubstr;

class WaitInTime : public ::testing::Test, protected Sandbox {
 protected:
  static constexpr uint64_t second = 1'000'000'000;

  // It sleeps from second 10 to second 14, and is then sampled once.
  WaitInTime() {
    built.events[1].attr.config = perfdata::software_event::bpf_output;
    built.exec(1, 9, "sleeper").sample(14 * second, 9, {0x1000}, 4 * second, 1).sample(15 * second, 9, {0x2000}, 7);
    built.features.set_sample_time({10 * second, 15 * second});
    built.write(path("perf.data"));
  }

  RecordingBuilder built{{timer_event(), timer_event(0, "offcpu-time", 2)}};
};

TEST_F(WaitInTime, EveryReaderCutsIt) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"report --stdio --time 11,12.5", "(approx.): 1500000000\n"},
      {"report --stdio --time 13,", "(approx.): 1000000000\n"},
      {"report --stdio --time '9,11 13.5,20'", "(approx.): 1500000000\n"},
      {"report --stdio --time '11,13 12,13.5'", "(approx.): 2500000000\n"},
      {"report --stdio --wall --time 20%/2", "(approx.): 1000000000\n"},
      {"report --stdio --wall --time 60%-100%", "(approx.): 1000000007\n"},
      {"report --stdio -q -F time,period --time-quantum 3s", "9.000000 2000000000\n12.000000 2000000000\n"},
      {"script -F time,period --time 11,12", "12.000000: 1000000000"},
      {"export --format jsonl --time 11,12", R"("period":1000000000,)"},
      {"flame --format folded --time 11,12", "[waiting] 1000000000\n"},
      {"diff perf.data perf.data --time 11,12:11,13", "1000.00ms -> 2000.00ms"},
  };
  for (const auto& [command, shown] : cases)
    EXPECT_THAT(squeezed_lines(must(fmt::format("sonde {}", command))), HasSubstr(shown)) << command;
  EXPECT_THAT(run("sonde report --stdio --time 14.1,14.9").err, HasSubstr("no sample passes"));
}

TEST_F(WaitInTime, AllOfAFileThatBeginsWithItsEndHoldsAllOfIt) {
  built.features.set_sample_time({14 * second, 15 * second});
  built.write(path("perf.data"));
  EXPECT_THAT(must("sonde report --stdio --time 0%-100%"), HasSubstr("(approx.): 4000000000\n"));
}

TEST_F(WaitInTime, ItDoesNotReachBackBeforeWhatIsKeptOfAStream) {
  built.records.clear();
  built.sample(13 * second, 8, {0x2000}, 7).sample(14 * second, 9, {0x1000}, 4 * second, 1);
  const perfdata::EventTable events(built.events);
  std::deque<stream::Chunk> chunks;
  for (const Bytes& record : built.records) chunks.push_back(std::make_shared<const Bytes>(record));
  capture::trim_waits_to_start(chunks, events);

  perfdata::Sample wait;
  ASSERT_TRUE(events.layout(1).decode(perfdata::Record(chunks.back()->data()), wait));
  EXPECT_EQ(wait.period, second);
  EXPECT_EQ(*chunks.front(), built.records.front());
}

}  // namespace
}  // namespace sonde::testing
