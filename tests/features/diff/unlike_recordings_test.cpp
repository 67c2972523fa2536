// Recordings that did not measure the same, and those of hybrid machines, in `diff`, `flame --diff` and jsonl.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "profile/matching.h"
#include "support/made_up_kernel.h"
#include "support/sandbox.h"
#include "support/tracepoint_builder.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class UnlikeRecordings : public ::testing::Test, protected Sandbox {
 protected:
  struct Work {
    std::string event;
    int user = 0;  // Samples.
    int kernel = 0;
    uint64_t period = 1'000'000;
    uint64_t lost = 0;
  };

  void record(std::string_view file, const std::vector<Work>& works) const {
    std::vector<perfdata::Event> events;
    for (const Work& work : works) {
      perfdata::Attr& attr =
          events.emplace_back(timer_event(perfdata::sample_field::callchain, work.event, events.size() + 1)).attr;
      if (work.event.find("cycles") != std::string::npos) attr.type = perfdata::event_type::hardware;
      if (work.event.starts_with("offcpu")) attr.config = perfdata::software_event::bpf_output;
      attr.exclude_kernel = work.kernel == 0;
      attr.exclude_user = work.user == 0;
    }
    RecordingBuilder built(events);
    MadeUpKernel::add_map(built);
    built.exec(1, 9, "job");
    uint64_t time = 10'000'000'000;
    for (size_t event = 0; event < works.size(); ++event) {
      const Work& work = works[event];
      for (int i = 0; i < work.user; ++i) built.sample(++time, 9, {0x1000}, work.period, event);
      for (int i = 0; i < work.kernel; ++i)
        MadeUpKernel::add_sample(built, {9, 9, ++time}, {MadeUpKernel::in_scan}, work.period, event);
      if (work.lost) built.add(perfdata::LostRecord{.samples_only = true, .count = work.lost}, {}, event);
    }
    built.write(path(file));
  }
};

TEST_F(UnlikeRecordings, DiffJudgesWhatBothMeasuredOrRefuses) {
  constexpr std::string_view passes, fails = "regression above", refuses = "no event in common", unsure = "were lost";
  struct Case {
    std::vector<Work> before, after;
    std::string_view verdict;
  };
  const Work waits{"offcpu-time", 1, 1}, many_waits{"offcpu-time", 500, 500};
  const Case cases[] = {
      {{{"task-clock:u", 300}}, {{"task-clock", 300, 300}}, passes},
      {{{"task-clock", 300}}, {{"cpu-clock", 300, 300}}, passes},  // As --all-user names it.
      {{{"task-clock:k", 0, 300}}, {{"task-clock", 300, 300}}, passes},
      {{{"task-clock", 300, 300}}, {{"task-clock:u", 500}}, fails},
      {{{"task-clock:u", 300}}, {{"task-clock:k", 0, 300}}, refuses},
      {{{"cpu-clock", 300}}, {{"cycles", 300}}, refuses},
      {{{"cpu-clock", 300}, waits}, {{"cycles", 300}, waits}, refuses},
      {{{"cpu-clock", 300}}, {{"cpu-clock", 1200, 0, 250'000}}, passes},
      {{{"cpu-clock", 300, 100}}, {{"cpu-clock", 300, 200}, many_waits}, passes},
      {{{"cpu-clock", 300, 100}}, {{"cpu-clock", 300, 200}, waits}, fails},
      {{{"cpu-clock", 300, 0, 1'000'000, 300}}, {{"cpu-clock", 600}}, unsure},
      {{{"cpu-clock", 300}}, {{"cpu-clock", 300, 0, 1'000'000, 300}}, unsure},
      {{{"cpu-clock", 300, 0, 1'000'000, 3}}, {{"cpu-clock", 600}}, fails},
      {{{"cpu-clock", 300}}, {{"cpu-clock", 300, 0, 1'000'000, 3}}, passes},
      {{{"cpu_atom/cycles/P", 50}, {"cpu_core/cycles/P", 950}},
       {{"cpu_atom/cycles/P", 200}, {"cpu_core/cycles/P", 800}},
       passes},
      {{{"cpu_atom/cycles/P", 50}, {"cpu_core/cycles/P", 950}}, {{"cycles:P", 1000}}, passes},
      {{{"cycles:P", 500}}, {{"cpu_atom/cycles:Pu/", 400}, {"cpu_core/cycles:Pu/", 400}}, fails},
      {{{"cpu_atom/cycles/P", 300}}, {{"cpu_core/cycles/P", 300}}, refuses},
  };
  for (const Case& each : cases) {
    record("old", each.before);
    record("new", each.after);
    const Outcome outcome = run_in_process({"diff", "--fail-above", "5%", path("old"), path("new")});
    EXPECT_EQ(outcome.status, each.verdict.empty() ? 0 : 1) << &each - cases << outcome.out << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr(each.verdict)) << &each - cases;
  }
}

TEST_F(UnlikeRecordings, AFlameGraphComparesWhatBothMeasured) {
  const auto compared = [&](const std::vector<Work>& before, const std::vector<Work>& after) {
    record("old", before);
    record("perf.data", after);
    return run("sonde flame --diff old --format folded");
  };
  EXPECT_EQ(compared({{"task-clock:u", 30}}, {{"task-clock", 40, 50}}).out, "job;[unknown] 30 40\n");
  EXPECT_EQ(compared({{"cpu-clock", 30, 50}}, {{"task-clock", 40}}).out, "job;[unknown] 30 40\n");
  EXPECT_EQ(compared({{"cycles", 30}}, {{"cpu_atom/cycles/Pu", 10}, {"cpu_core/cycles/Pu", 30}}).out,
            "job;[unknown] 30 40\n");
  EXPECT_THAT(compared({{"task-clock:u", 30}}, {{"task-clock:k", 0, 50}}).err, HasSubstr("no event in common"));
}

TEST_F(UnlikeRecordings, JsonLinesGiveBothKindsOfCpuOneEvent) {
  record("perf.data", {{"armv8_cortex_a55/cycles/u", 1}, {"armv8_cortex_a76/cycles/u", 2}});
  EXPECT_THAT(must("sonde export --format jsonl"),
              AllOf(HasSubstr(R"("event":"cycles:u","unit":"count","pmu":"armv8_cortex_a55")"),
                    HasSubstr(R"("event":"cycles:u","unit":"count","pmu":"armv8_cortex_a76")")));
}

// Trying every pair of these would take hours, and more memory than there is.
TEST(UnlikeNames, TensOfThousandsArePairedByTheirWork) {
  constexpr uint64_t count = 20'000;
  profile::BinaryFunctions before, after;
  for (uint64_t i = 0; i < count; ++i) {
    before[fmt::format("worker-{}", i)] = {{"serve", i + 1}};
    after[fmt::format("worker-{}", 2 * count - i)] = {{"serve", i + 1}};
  }
  before["old"] = after["new"] = {{"rare", 1}};
  const profile::BinaryMatches matches = profile::match_binaries(before, after);
  EXPECT_EQ(matches.size(), count + 1);
  EXPECT_EQ(matches.at("worker-7"), "worker-39993");
  EXPECT_EQ(matches.at("old"), "new");
}

}  // namespace
}  // namespace sonde::testing
