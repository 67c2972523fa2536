#include "events/planned.h"

namespace sonde::events {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::vector<int> precise_levels(const OpenedEvents& opened) {
  std::vector<int> levels;
  for (const OpenedEvent& event : opened.events) {
    if (!event.is_tracking) levels.push_back(event.attr.precise_ip);
  }
  return levels;
}

TEST(Fallbacks, LowersPrecisionOnlyForTheEventThatNeedsIt) {
  Rig rig(machines::alder_lake());
  EXPECT_THAT(precise_levels(must_have(rig.sample("{cpu_core/mem-loads-aux/,cpu_core/mem-loads/}:P"))),
              ElementsAre(3, 2));
}

TEST(Fallbacks, FindsAmdsPrecisionWhicheverErrnoItGives) {
  EXPECT_THAT(precise_levels(must_have(Rig(machines::zen()).sample("cycles:P,instructions:P,cycles:Pu"))),
              ElementsAre(2, 0, 0));
}

TEST(Fallbacks, KeepsAPrecisionThatWasAskedForByNumber) {
  EXPECT_THAT(error_text(Rig(machines::zen()).sample("cycles:ppp")), AllOf(HasSubstr("precision 3"), HasSubstr(":P")));
}

TEST(Fallbacks, TheDefaultEventBecomesATimerAndSaysWhy) {
  Rig rig(machines::virtual_machine().with_user(2));
  EXPECT_THAT(names_of(must_have(rig.sample(""))), ElementsAre("task-clock:u"));
  EXPECT_THAT(rig.said(), AllOf(HasSubstr("timer"), HasSubstr("virtual machine"), HasSubstr("user code only")));
}

TEST(Fallbacks, ANamedEventNeverBecomesATimer) {
  EXPECT_THAT(error_text(Rig(machines::virtual_machine()).sample("cycles")),
              AllOf(HasSubstr("virtual machine has no hardware counters"), HasSubstr("cpu-clock")));
}

TEST(Fallbacks, AHybridMachineThatCannotSampleGetsOneTimer) {
  testing::FakeMachine machine = machines::alder_lake();
  for (testing::FakePmu& pmu : machine.pmus) pmu.can_sample = !pmu.is_core;
  const OpenedEvents opened = must_have(Rig(machine).sample(""));
  EXPECT_THAT(names_of(opened), ElementsAre("task-clock", "dummy:u"));
  EXPECT_EQ(opened.events.front().counters.size(), 16U);
}

TEST(Fallbacks, LeavesOutTheKernelUnlessItWasAskedFor) {
  Rig rig(machines::skylake().with_user(2));
  EXPECT_THAT(names_of(must_have(rig.sample("cycles:P,cpu/instructions/,cs"))),
              ElementsAre("cycles:Pu", "cpu/instructions/u", "cs:u"));
  EXPECT_THAT(error_text(rig.sample("cycles:k")), HasSubstr("perf_event_paranoid=1"));
}

TEST(Fallbacks, HasTheKernelFilterIbsWhereItCan) {
  const OpenedEvents opened = must_have(Rig(machines::zen_with_filter().with_user(2)).sample("ibs_op//"));
  EXPECT_EQ(opened.events.front().attr.config2, 1U);
  EXPECT_THAT(error_text(Rig(machines::zen().with_user(2)).sample("ibs_op//")),
              HasSubstr("cannot leave out the kernel"));
}

TEST(Fallbacks, LowersTheFrequencyUnlessItIsStrict) {
  testing::FakeMachine machine = machines::skylake();
  machine.max_sample_rate = 1000;
  Rig rig(machine);
  const OpenedEvents opened = must_have(rig.sample("cycles:P"));
  EXPECT_EQ(opened.events.front().attr.sample_period, 1000U);
  EXPECT_THAT(precise_levels(opened), ElementsAre(3));
  EXPECT_THAT(rig.said(), HasSubstr("1000 Hz instead of 4000"));
  rig.sampling.strict_frequency = true;
  EXPECT_THAT(error_text(rig.sample("cycles")), HasSubstr("use -F 1000"));
}

TEST(Fallbacks, AnOldKernelLosesNewBitsButNoPrecision) {
  Rig rig(machines::skylake().with_version(4, 18));
  rig.sampling.fields = perfdata::sample_field::weight;
  const perfdata::Attr attr = must_have(rig.sample("cycles:P")).events.front().attr;
  EXPECT_TRUE(!attr.build_id && !attr.ksymbol && attr.mmap2 && attr.precise_ip == 3);
  EXPECT_TRUE(attr.samples(perfdata::sample_field::weight));
  EXPECT_THAT(rig.said(), IsEmpty());
}

TEST(Fallbacks, AFeatureThatWasAskedForIsNamedWithItsRelease) {
  Rig rig(machines::skylake().with_version(5, 10));
  rig.sampling.fields = perfdata::sample_field::data_page_size;
  EXPECT_THAT(error_text(rig.sample("cycles")),
              AllOf(HasSubstr("Linux 5.10.0 lacks --data-page-size"), HasSubstr("5.11")));
}

TEST(Fallbacks, SaysThatLeaderSamplingCostsTheChildrenOnAnOldKernel) {
  Rig rig(machines::skylake().with_version(5, 10));
  EXPECT_FALSE(must_have(rig.sample("{cycles,instructions}:S")).events.back().attr.inherit);
  EXPECT_THAT(rig.said(), HasSubstr("child processes are not sampled"));
}

TEST(Fallbacks, BreaksUpOnlyAWeakGroup) {
  const std::string group = "{r1,r2,r3,r4,r5}";
  Rig rig(machines::skylake());
  EXPECT_THAT(error_text(rig.count(group)), HasSubstr("does not fit in the group of r1"));
  const OpenedEvents opened = must_have(rig.count(group + ":W"));
  EXPECT_THAT(names_of(opened), ElementsAre("r1", "r2", "r3", "r4", "r5"));
  EXPECT_TRUE(opened.events.back().attr.disabled);
}

TEST(Fallbacks, RaisesTheFileLimitAndSkipsThreadsThatHaveEnded) {
  testing::FakeMachine machine = machines::skylake();
  machine.soft_file_limit = 6;
  machine.hard_file_limit = 16;
  machine.ended_threads = {101};
  Rig rig(machine);
  rig.targets.threads = {100, 101, 102};
  EXPECT_EQ(must_have(rig.sample("{cycles,cs}")).events.back().counters.size(), 8U);
  EXPECT_THAT(error_text(rig.sample("cycles,cs,faults")), HasSubstr("hard limit is 16"));
  rig.targets.threads = {101};
  EXPECT_THAT(error_text(rig.sample("cycles")), HasSubstr("the target ended"));
}

TEST(Fallbacks, NamesWhatAPmuLacks) {
  Rig rig(machines::arm64());
  EXPECT_THAT(error_text(rig.count("ref-cycles")), HasSubstr("does not have that event"));
  rig.sampling.branch_kinds = perfdata::branch_kind::any;
  EXPECT_THAT(error_text(rig.sample("")), HasSubstr("records of branches"));
  Rig hybrid(machines::alder_lake());
  hybrid.sampling.fields = perfdata::sample_field::data_src;
  EXPECT_THAT(error_text(hybrid.sample("cpu_core/mem-loads/P")), HasSubstr("mem-loads-aux"));
}

// The default event, with stacks, on a thread and on every CPU.
void check_default_event(testing::FakeMachine machine, int paranoid) {
  SCOPED_TRACE(fmt::format("{}, Linux {}.{}, paranoid {}", machine.name, machine.version.major, machine.version.minor,
                           paranoid));
  const bool has_counters = machine.name != "virtual_machine";
  Rig rig(machine.with_user(paranoid));
  rig.sampling.call_graph.mode = CallGraph::Mode::fp;
  const auto on_thread = rig.sample("");
  if (paranoid == 3) {
    EXPECT_THAT(error_text(on_thread), HasSubstr("perf_event_paranoid=2"));
    return;
  }
  ASSERT_TRUE(on_thread) << error_text(on_thread);
  EXPECT_EQ(on_thread->events.front().is_core, has_counters);
  EXPECT_EQ(on_thread->events.front().attr.exclude_kernel, paranoid == 2);
  rig.targets.threads.clear();
  EXPECT_THAT(error_text(rig.sample("")), HasSubstr(paranoid <= 0 ? "no error" : "perf_event_paranoid=0"));
}

TEST(Fallbacks, TheDefaultEventOpensOnEveryMachineKernelAndParanoidLevel) {
  for (testing::FakeMachine& machine : machines::all()) {
    for (const auto& [major, minor] : {std::pair(4, 18), {5, 10}, {6, 1}, {6, 12}}) {
      for (int paranoid = -1; paranoid <= 3; ++paranoid)
        check_default_event(machine.with_version(major, minor), paranoid);
    }
  }
}

}  // namespace
}  // namespace sonde::events
