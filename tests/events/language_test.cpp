#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rapidcheck/gtest.h>

#include "events/planned.h"
#include "events/syntax.h"

namespace sonde::events {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
namespace field = perfdata::sample_field;

perfdata::Attr attr_on(testing::FakeMachine machine, const std::string& text) {
  return must_have(Rig(std::move(machine)).plan(text)).front().attr;
}

std::string refusal_on(testing::FakeMachine machine, const std::string& text) {
  return error_text(Rig(std::move(machine)).plan(text));
}

TEST(EventLanguage, EncodesEachKindOfEvent) {
  struct Case {
    const char* text;
    uint32_t type;
    uint64_t config, config1;
  };
  const Case cases[] = {
      {"cycles", 0, 0, 0},
      {"Branch-Misses", 0, 5, 0},
      {"cs", 1, 3, 0},
      {"software/config=2/", 1, 2, 0},
      {"sched:sched_switch", 2, 300, 0},
      {"probe:up", 2, 302, 0},
      {"L1-dcache-load-misses", 3, 0x10000, 0},
      {"LLC-stores", 3, 0x102, 0},
      {"l1i-prefetch-miss", 3, 0x10201, 0},
      {"branch-load-misses", 3, 0x10005, 0},
      {"r1a8", 4, 0x1a8, 0},
      {"cpu/r1a8/", 4, 0x1a8, 0},
      {"cpu/cycles/", 0, 0, 0},
      {"cpu/event=0xa8, umask=1, cmask=2, inv/", 4, 0x28001a8, 0},
      {"mem-loads", 4, 0x1cd, 3},
      {"cpu/event=mem-stores/", 4, 0x82d0, 0},
      {"mem:0x1000", 5, 0, 0x1000},
  };
  for (const Case& each : cases) {
    const perfdata::Attr attr = attr_on(machines::skylake(), each.text);
    EXPECT_EQ(std::tuple(attr.type, attr.config, attr.config1), std::tuple(each.type, each.config, each.config1))
        << each.text;
  }
}

TEST(EventLanguage, TheUsersTermReplacesTheAliasesWhereverItStands) {
  for (const char* text : {"cpu/mem-loads,ldlat=30/", "cpu/ldlat=30,mem-loads/", "mem-loads/ldlat=30/"}) {
    EXPECT_EQ(attr_on(machines::skylake(), text).config1, 30U) << text;
  }
}

TEST(EventLanguage, SpreadsAValueOverTheRangesOfItsFormat) {
  EXPECT_EQ(attr_on(machines::zen(), "cpu/event=0x28f/").config, 0x20000008fU);
  EXPECT_THAT(refusal_on(machines::zen(), "cpu/event=0x1000/"), HasSubstr("largest value is 4095"));
}

TEST(EventLanguage, ReadsABreakpointsLengthAccessAndModifiers) {
  const perfdata::Attr attr = attr_on(machines::skylake(), "mem:0x1000/8:w:u");
  EXPECT_EQ(std::tuple(attr.config1, attr.config2, attr.bp_type, attr.sample_period), std::tuple(0x1000, 8, 2, 1));
  EXPECT_TRUE(attr.exclude_kernel);
  EXPECT_EQ(attr_on(machines::skylake(), "mem:0x1000:x/period=5/").sample_period, 5U);
  EXPECT_THAT(refusal_on(machines::skylake(), "mem:0x1000:wx"), HasSubstr("x does not go with r or w"));
}

TEST(EventLanguage, AppliesModifiersOfEventAndGroupTogether) {
  const Plan plan = must_have(Rig(machines::skylake()).plan("{cycles:kpp,instructions:HI}:uD"));
  const perfdata::Attr &leader = plan[0].attr, &member = plan[1].attr;
  EXPECT_TRUE(!leader.exclude_user && !leader.exclude_kernel && leader.exclude_hv && leader.precise_ip == 2);
  EXPECT_TRUE(member.exclude_kernel && member.exclude_guest && !member.exclude_host && member.exclude_idle);
  EXPECT_TRUE(leader.pinned && !member.pinned && leader.disabled && !member.disabled);
}

TEST(EventLanguage, TermsOverrideTheOptionsForTheirEventAlone) {
  Rig rig(machines::skylake());
  rig.sampling.frequency = 99;
  rig.sampling.call_graph.mode = CallGraph::Mode::fp;
  const Plan plan =
      must_have(rig.plan("cs,cycles/period=5000,call-graph=no,name='a,b'/,faults/call-graph=dwarf,stack-size=1021/"));
  EXPECT_TRUE(plan[0].attr.freq && plan[0].attr.sample_period == 99 && plan[0].attr.samples(field::callchain));
  EXPECT_TRUE(!plan[1].attr.freq && plan[1].attr.sample_period == 5000 && !plan[1].attr.samples(field::callchain));
  EXPECT_EQ(plan[1].name, "a,b");
  EXPECT_EQ(plan[2].attr.sample_stack_user, 1024U);
}

TEST(EventLanguage, OnlyTheLeaderSamplesUnderS) {
  const Plan plan = must_have(Rig(machines::skylake()).plan("{cycles,instructions}:S"));
  EXPECT_TRUE(plan[0].attr.samples(field::read) && (plan[0].attr.read_format & perfdata::read_field::group));
  EXPECT_EQ(std::pair(plan[0].attr.sample_period, plan[1].attr.sample_period),
            (std::pair<uint64_t, uint64_t>(4000, 0)));
}

TEST(EventLanguage, AFilterReachesEveryTracepointOfTheGlobBeforeIt) {
  Rig rig(machines::skylake());
  rig.filter = "pid > 1";
  const OpenedEvents opened = must_have(rig.sample("probe:up,sched:*"));
  EXPECT_THAT(names_of(opened), ElementsAre("probe:up", "sched:sched_switch", "sched:sched_waking"));
  for (const OpenedEvent& event : opened.events) {
    EXPECT_EQ(rig.kernel.event(event.counters.back().fd.get()).filter, event.name == "probe:up" ? "" : "pid > 1");
  }
  EXPECT_THAT(error_text(rig.count("cycles")), HasSubstr("only tracepoints take a filter"));
  EXPECT_EQ(must_have(rig.plan("cycles")).front().sample_filter, "pid > 1");
}

TEST(EventLanguage, AHybridMachineGetsAnEventAndAGroupForEachCoreType) {
  Rig rig(machines::alder_lake());
  const OpenedEvents opened = must_have(rig.count("{cycles:u,instructions,cs}"));
  EXPECT_THAT(names_of(opened), ElementsAre("cpu_atom/cycles/u", "+cpu_atom/instructions/", "+cs", "cpu_core/cycles/u",
                                            "+cpu_core/instructions/", "+cs"));
  EXPECT_EQ(opened.events[0].attr.config, 0xa00000000U);
  EXPECT_EQ(opened.events[2].counters.front().cpu, 8);
  EXPECT_EQ(opened.events[3].counters.size(), 8U);
}

TEST(EventLanguage, ACoreTypeWithoutAnyOfTheCpusIsLeftOutUnlessNamed) {
  Rig rig(machines::alder_lake());
  rig.targets = {.cpus = {0, 1}};
  EXPECT_THAT(names_of(must_have(rig.count("cycles"))), ElementsAre("cpu_core/cycles/"));
  EXPECT_THAT(error_text(rig.count("cpu_atom/cycles/")), HasSubstr("only on CPUs 8-15"));
}

TEST(EventLanguage, AWildcardOpensEachUncorePmuOnItsOwnCpus) {
  for (const char* text : {"imc/cas_count_read/", "uncore_imc*/cas_count_read/", "cas_count_read"}) {
    Rig rig(machines::sapphire_rapids());
    const OpenedEvents opened = must_have(rig.count(text));
    EXPECT_THAT(names_of(opened), ElementsAre("uncore_imc_0/cas_count_read/", "uncore_imc_1/cas_count_read/"));
    ASSERT_EQ(opened.events[1].counters.size(), 2U);
    EXPECT_EQ(std::pair(opened.events[1].counters[1].cpu, opened.events[1].counters[1].tid), std::pair(4, -1));
    EXPECT_EQ(opened.events[1].unit, "MiB");
  }
}

TEST(EventLanguage, TopdownEventsAreLedBySlots) {
  Rig rig(machines::sapphire_rapids());
  EXPECT_THAT(names_of(must_have(rig.count("cs,topdown-retiring,cycles,topdown-be-bound"))),
              ElementsAre("cs", "slots", "+topdown-retiring", "+topdown-be-bound", "cycles"));
  EXPECT_THAT(names_of(must_have(rig.count("{topdown-retiring,slots}"))), ElementsAre("slots", "+topdown-retiring"));
}

TEST(EventLanguage, ASyntaxErrorPointsAtItsColumn) {
  const std::pair<std::string, size_t> cases[] = {
      {"cycles,,cs", 7},     {"{cycles,cs", 10}, {"cpu/event=1", 11}, {"cpu/event=/", 10},
      {"cycles:uz", 8},      {"cycles::u", 6},   {"cycles cs", 7},    {"{cs,{cs}}", 4},
      {"cpu/cycles/uq", 12}, {"cycles:", 7},     {"cs/name='a/", 8},  {"sched:sched_switch:z", 19}};
  for (const auto& [text, column] : cases) {
    EXPECT_THAT(refusal_on(machines::skylake(), text), AllOf(HasSubstr(fmt::format("column {}", column + 1)),
                                                             HasSubstr(text + "\n" + std::string(column, ' ') + "^")));
  }
}

TEST(EventLanguage, AnUnknownNameGetsTheNearestOnes) {
  const std::pair<const char*, const char*> cases[] = {{"cylces", "'cycles'"},
                                                       {"mem-laods", "'mem-loads'"},
                                                       {"cpu/umsk=1/", "'umask'"},
                                                       {"sched:sched_swich", "'sched:sched_switch'"},
                                                       {"sched_switch", "'sched:sched_switch'"},
                                                       {"cs/perod=1/", "'period'"}};
  for (const auto& [text, guess] : cases) EXPECT_THAT(refusal_on(machines::skylake(), text), HasSubstr(guess));
}

TEST(EventLanguage, RefusesWhatCannotBeSampled) {
  EXPECT_THAT(refusal_on(machines::skylake(), "duration_time"), HasSubstr("sonde stat -e duration_time"));
  EXPECT_THAT(refusal_on(machines::sapphire_rapids(), "power/energy-pkg/"), HasSubstr("only counts"));
  EXPECT_THAT(refusal_on(machines::arm64(), "arm_spe_0/freq=99/"), HasSubstr("no frequency"));
}

RC_GTEST_PROP(EventLanguage, AnyTextGivesAPlanOrAReason, ()) {
  const std::vector<std::string> pieces = {"cycles",
                                           "cpu",
                                           "sched",
                                           "mem:1",
                                           "slots",
                                           "topdown-retiring",
                                           "duration_time",
                                           "imc",
                                           "period",
                                           "event",
                                           "*",
                                           ":",
                                           "/",
                                           "{",
                                           "}",
                                           ",",
                                           "=",
                                           "'",
                                           "u",
                                           "S",
                                           "1",
                                           " "};
  const auto chosen = *rc::gen::resize(12, rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(pieces)));
  const Result<Plan> plan = Rig(machines::alder_lake()).plan(fmt::format("{}", fmt::join(chosen, "")));
  const bool is_sound = plan ? !plan->empty() && !plan->front().is_member : !plan.error().what.empty();
  RC_ASSERT(is_sound);
}

}  // namespace
}  // namespace sonde::events
