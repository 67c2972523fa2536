// Rules of particular CPUs and kernels that a plan has to follow.
#include "capture/rings/ring_budget.h"
#include "events/planned.h"
#include "support/sandbox.h"

namespace sonde::events {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

testing::FakeMachine with_watchdog(testing::FakeMachine machine) {
  machine.files["/proc/sys/kernel/nmi_watchdog"] = "1\n";
  return machine;
}

TEST(CopiedStacks, ComeFromCyclesThatAreNotPrecise) {
  for (const testing::FakeMachine& machine : machines::all()) {
    Rig rig(machine);
    rig.sampling.call_graph.mode = CallGraph::Mode::dwarf;
    for (const OpenedEvent& event : must_have(rig.sample("")).events)
      EXPECT_EQ(event.attr.precise_ip, 0U) << machine.name;
  }
}

TEST(CopiedStacks, LeaveThePrecisionThatIsNamedOrNeeded) {
  Rig rig(machines::skylake());
  const auto precision = [&](const std::string& text) -> int {
    return must_have(rig.sample(text)).events.front().attr.precise_ip;
  };
  EXPECT_EQ(precision(""), 3);
  EXPECT_EQ(precision("cycles/call-graph=dwarf/P"), 0);
  rig.sampling.call_graph.mode = CallGraph::Mode::fp;
  EXPECT_EQ(precision(""), 3);
  rig.sampling.call_graph.mode = CallGraph::Mode::dwarf;
  EXPECT_EQ(precision("cycles:P"), 0);
  EXPECT_EQ(precision("cycles:pp"), 2);
  EXPECT_EQ(precision("cpu/mem-loads/P"), 3);
  rig.sampling.fields = perfdata::sample_field::addr;
  EXPECT_EQ(precision("cycles:P"), 3);
  EXPECT_EQ(precision(""), 0);
}

TEST(CopiedStacks, StayWithinWhatTheKernelAllowsACountersInterrupt) {
  const auto copy_at = [](const std::string& event, uint64_t frequency) {
    Rig rig(machines::skylake());
    rig.sampling.call_graph = {CallGraph::Mode::dwarf, capture::fullest_stack_copy};
    rig.sampling.frequency = frequency;
    Plan plan = must_have(rig.plan(event));
    std::ignore = capture::fit_stack_copies(plan, 64 << 20, true);
    return plan.front().attr.sample_stack_user >> 10;
  };
  EXPECT_EQ(copy_at("", 4000), 63U);
  EXPECT_EQ(copy_at("", 20000), 15U);
  EXPECT_EQ(copy_at("cpu-clock", 20000), 63U);  // A timer's interrupt is not timed.
}

TEST(WeakGroups, KeepTopdownEventsWithSlots) {
  Rig rig(machines::sapphire_rapids());
  const OpenedEvents opened = must_have(rig.count("{r1,topdown-retiring,r2,r3,r4,r5,r6,r7,r8,topdown-be-bound,r9}:W"));
  EXPECT_THAT(names_of(opened), ElementsAre("slots", "+topdown-retiring", "+topdown-be-bound", "r1", "r2", "r3", "r4",
                                            "r5", "r6", "r7", "r8", "r9"));
}

TEST(WeakGroups, AreBrokenUpWhereTheWatchdogWouldKeepThemFromRunning) {
  const std::string all_counters = "{cycles,r1,r2,r3,r4}";
  EXPECT_THAT(names_of(must_have(Rig(machines::skylake()).count(all_counters + ":W"))),
              ElementsAre("cycles", "+r1", "+r2", "+r3", "+r4"));
  Rig rig(with_watchdog(machines::skylake()));
  EXPECT_THAT(names_of(must_have(rig.count("{r1,r2,r3,r4}:W"))), ElementsAre("r1", "+r2", "+r3", "+r4"));
  EXPECT_THAT(rig.said(), IsEmpty());
  EXPECT_THAT(names_of(must_have(rig.count(all_counters + ":W"))), ElementsAre("cycles", "r1", "r2", "r3", "r4"));
  EXPECT_THAT(names_of(must_have(rig.count(all_counters))), ElementsAre("cycles", "+r1", "+r2", "+r3", "+r4"));
  EXPECT_THAT(rig.said(), AllOf(HasSubstr("take turns"), HasSubstr("kernel.nmi_watchdog=0")));
}

TEST(BigLittle, HasGenericEventsOnAKernelThatCannotNameTheirPmu) {
  Rig rig(machines::big_little().with_version(6, 1));
  const auto as_opened = [&](const OpenedEvents& opened) {
    std::vector<std::string> all;
    for (const OpenedEvent& event : opened.events) {
      const testing::FakeEvent& fake = rig.kernel.event(event.counters.at(0).fd.get());
      if (event.is_core) all.push_back(fmt::format("{} {:#x}", fake.pmu->name, fake.config));
    }
    return all;
  };
  EXPECT_THAT(as_opened(must_have(rig.sample(""))), ElementsAre("armv8_cortex_a55 0x11", "armv8_cortex_a76 0x11"));
  rig.targets.cpus.clear();
  EXPECT_THAT(
      as_opened(must_have(rig.count("{instructions,L1-dcache-load-misses}"))),
      ElementsAre("armv8_cortex_a55 0x8", "armv8_cortex_a55 0x3", "armv8_cortex_a76 0x8", "armv8_cortex_a76 0x3"));
}

TEST(Refusals, SayThatAnOldKernelsIbsFollowsOnlyCpus) {
  Rig rig(machines::zen().with_version(6, 1));
  EXPECT_THAT(error_text(rig.sample("ibs_op//")), AllOf(HasSubstr("follows CPUs"), HasSubstr("add -a")));
  rig.targets.threads.clear();
  EXPECT_EQ(error_text(rig.sample("ibs_op//")), "no error");
}

TEST(Refusals, SayThatCountingBothThreadsOfACoreTakesPrivilege) {
  EXPECT_THAT(error_text(Rig(machines::skylake().with_user(2)).count("topdown-total-slots")),
              AllOf(HasSubstr("both threads of a core"), HasSubstr("perf_event_paranoid=0")));
}

TEST(Refusals, BlameTheClockThatACountersInterruptCannotRead) {
  Rig rig(machines::skylake());
  rig.sampling.clock_id = CLOCK_BOOTTIME;
  EXPECT_THAT(names_of(must_have(rig.sample(""))), ElementsAre("task-clock"));
  EXPECT_THAT(rig.said(), HasSubstr("cannot read the clock of -k"));
  EXPECT_THAT(error_text(rig.sample("cycles:P")), HasSubstr("-k monotonic"));
}

TEST(VendorEvents, OfFixedCountersGoByTheirNames) {
  const testing::Sandbox box;
  box.write("pipeline.json", R"([{"EventName": "INST_RETIRED.ANY", "Counter": "Fixed counter 1"},
      {"EventName": "CPU_CLK_UNHALTED.THREAD", "Counter": "Fixed counter 2"},
      {"EventName": "CPU_CLK_UNHALTED.REF", "EventCode": "0xA", "Counter": "Fixed counter 3"},
      {"EventName": "INST_RETIRED.PREC_DIST", "UMask": "0x1", "Counter": "Fixed counter 0"}])");
  Rig rig(machines::skylake());
  rig.selection.json_folder = box.path();
  std::vector<uint64_t> configs;
  for (const PlannedEvent& event :
       must_have(rig.plan("inst_retired.any,cpu_clk_unhalted.thread,cpu_clk_unhalted.ref,inst_retired.prec_dist"))) {
    configs.push_back(event.attr.config);
  }
  EXPECT_THAT(configs, ElementsAre(0xc0, 0x3c, 0x300, 0x100));
}

}  // namespace
}  // namespace sonde::events
