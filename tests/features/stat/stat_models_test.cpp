// The figures of `stat` on machines that we lack.
#include <unistd.h>

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "support/machines.h"
#include "support/sandbox.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class StatOnModel : public ::testing::Test {
 protected:
  // The options are split at spaces. Returns what was printed.
  static std::string stat(FakeKernel& kernel, std::string_view options, std::vector<std::string> command = {"true"}) {
    std::vector<std::string> words = {"stat"};
    for (const std::string_view word : split_list(options, ' ')) words.emplace_back(word);
    words.insert(words.end(), command.begin(), command.end());
    return run_in_process(kernel, std::move(words)).err;
  }
  std::string with_json(std::string_view json, std::string_view options) const {
    box.write("json/all.json", json);
    return fmt::format("--events-dir {} {}", box.path("json"), options);
  }
  static void count_by_config(FakeKernel& kernel, std::map<uint64_t, uint64_t> counts) {
    kernel.count = [counts = std::move(counts)](const FakeEvent& event) {
      return FakeCount{counts.at(event.config), 5, 5};
    };
  }

  Sandbox box;
};

TEST_F(StatOnModel, GivesTheCostOfSmis) {
  FakeMachine machine = machines::skylake();
  machine.files["/sys/bus/event_source/devices/cpu/freeze_on_smi"] = "1\n";
  machines::add_smi_counters(machine);
  FakeKernel kernel(machine);
  kernel.count = [](const FakeEvent& event) {
    return FakeCount{event.attr.type != machines::msr_type ? 900U : event.config == 4 ? 3U : 1000U, 5, 5};
  };
  EXPECT_THAT(stat(kernel, "--smi-cost -x,"), AllOf(HasSubstr("smi_cycles"), HasSubstr("10.0,3")));
}

TEST_F(StatOnModel, ReadsAnInheritedGroupAtOnceUnlessTheKernelRefuses) {
  FakeKernel kernel(machines::skylake());
  // A member's own times differ here, to show which way it was read.
  kernel.count = [](const FakeEvent& event) { return event.leader ? FakeCount{30, 7, 7} : FakeCount{10, 5, 5}; };
  int refusals = 2;
  kernel.has_incomplete_child = [&](const FakeEvent&) { return refusals-- > 0; };
  const std::string group = "-x, -e {cycles,instructions}";
  EXPECT_EQ(stat(kernel, group), "10,,cycles,5,100.00,,\n30,,instructions,5,100.00,,\n");

  kernel.has_incomplete_child = [](const FakeEvent&) { return true; };
  const std::string singly = "10,,cycles,5,100.00,,\n30,,instructions,7,100.00,,\n";
  EXPECT_EQ(stat(kernel, group), singly);
  EXPECT_EQ(stat(kernel, fmt::format("{} -t {}", group, ::getpid())), singly);
  const std::string intervals = stat(kernel, group + " -I 1 --interval-count 3", {"sleep", "60"});
  EXPECT_THAT(split_list(intervals, '\n'), AllOf(::testing::SizeIs(6), Each(HasSubstr("0,,"))));
  EXPECT_EQ(stat(kernel, group + " -C 0"), "10,,cycles,5,100.00,,\n30,,instructions,5,100.00,,\n");
}

TEST_F(StatOnModel, OpensAGroupAgainIfAChildWasBornWithAPartOfIt) {
  FakeKernel kernel(machines::skylake());
  kernel.has_incomplete_child = [](const FakeEvent& leader) { return leader.id == 1; };
  kernel.count = [](const FakeEvent& event) { return FakeCount{event.id == 1 ? 999U : 10U, 5, 5}; };
  EXPECT_EQ(stat(kernel, fmt::format("-x, -e {{cycles,instructions}} -t {}", ::getpid())),
            "10,,cycles,5,100.00,,\n10,,instructions,5,100.00,,\n");
}

TEST_F(StatOnModel, GivesEachCoreTypeWhatItCounted) {
  FakeKernel kernel(machines::alder_lake());
  uint64_t turns = 1;
  kernel.count = [&](const FakeEvent& event) {
    if (!event.pmu->is_core) return FakeCount{400, 400, 400};
    return event.pmu->name == "cpu_core" ? FakeCount{900 / turns, 400, 300 / turns}
                                         : FakeCount{100 / turns, 400, 100 / turns};
  };
  for (turns = 1; turns <= 2; ++turns) {
    const std::string rows = stat(kernel, "record -x, -e cycles,cpu_core/slots/ -o " + box.path("data"));
    EXPECT_THAT(rows, AllOf(::testing::StartsWith("100,,cpu_atom/cycles/"), HasSubstr("\n900,,cpu_core/cycles/")));
    EXPECT_THAT(rows, HasSubstr("\n900,,cpu_core/slots/"));
    EXPECT_EQ(stat(kernel, "report -x, -i " + box.path("data"), {}), rows);
  }
  turns = 1;
  EXPECT_THAT(stat(kernel, "-e cycles,task-clock"), AllOf(HasSubstr("3.00 GHz"), HasSubstr("1.00 GHz")));
}

TEST_F(StatOnModel, CountsAThreadOnlyOnTheCpusOfItsTerm) {
  FakeKernel kernel(machines::alder_lake());
  kernel.count = [](const FakeEvent& event) { return FakeCount{uint64_t{1} << event.place.cpu, 160, 10}; };
  EXPECT_EQ(stat(kernel, "-x; -e cs/cpu=cpu_atom/"), "65280;;cs/cpu=cpu_atom/;80;50.00;;\n");
  EXPECT_EQ(stat(kernel, "-x; -e cs/cpu=0,cpu=0-1/"), "3;;cs/cpu=0,cpu=0-1/;20;12.50;;\n");
}

TEST_F(StatOnModel, SkylakesTopdownOfOneThreadAllowsForAnIdleSibling) {
  const nlohmann::json shares{{"%  tma_retiring", "40.0"},
                              {"%  tma_bad_speculation", "10.0"},
                              {"%  tma_frontend_bound", "20.0"},
                              {"%  tma_backend_bound", "30.0"}};
  FakeKernel user(machines::skylake().with_user(2)), root(machines::skylake());
  // 250 cycles of four slots, with the core to itself throughout.
  for (FakeKernel* kernel : {&user, &root}) {
    count_by_config(*kernel,
                    {{0x3c, 250}, {0x23c, 9}, {0x13c, 9}, {0x10e, 460}, {0x2c2, 400}, {0x19c, 200}, {0x100010d, 10}});
  }
  EXPECT_EQ(nlohmann::json::parse(stat(user, "-j --topdown")), shares);
  EXPECT_EQ(nlohmann::json::parse(stat(root, "-j --topdown -C 0")), shares);
  EXPECT_THAT(stat(root, "-x, --topdown -a -A"), HasSubstr("CPU3,40.0,"));
}

TEST_F(StatOnModel, NeoverseN2sTopdownAllowsForItsErratum) {
  for (const auto& [midr, frontend] :
       {std::pair("0x410fd492", "10.0"), {"0x410fd493", "30.0"}, {"0x411fd490", "30.0"}, {"0x410fd4f0", "30.0"}}) {
    FakeMachine machine = machines::arm64();
    const std::string pmu = "/sys/bus/event_source/devices/armv8_pmuv3_0/";
    machine.files[pmu + "caps/slots"] = "0x5\n";
    for (const auto& [name, code] : {std::pair("op_retired", 0x3a),
                                     {"op_spec", 0x3b},
                                     {"stall_slot_backend", 0x3d},
                                     {"stall_slot_frontend", 0x3e},
                                     {"stall_slot", 0x3f}}) {
      machine.files[pmu + "events/" + name] = fmt::format("event={:#x}\n", code);
    }
    machine.files["/sys/devices/system/cpu/cpu0/regs/identification/midr_el1"] = midr;
    FakeKernel kernel(machine);
    count_by_config(kernel, {{0x11, 100}, {0x3a, 100}, {0x3b, 100}, {0x3d, 100}, {0x3e, 150}, {0x3f, 250}});
    EXPECT_EQ(nlohmann::json::parse(stat(kernel, "-j --topdown"))["%  tma_frontend_bound"], frontend) << midr;
  }
}

TEST_F(StatOnModel, AGroupOfMetricsTakesMeanLatenciesAndDoesWithoutTheRest) {
  const std::string json =
      R"([{"EventName": "A.B", "EventCode": "0x1", "Unit": "cpu_core", "RetirementLatencyMean": 2.5},
      {"EventName": "C.D", "EventCode": "0x2", "Unit": "cpu_core"},
      {"MetricName": "known", "MetricExpr": "A.B * cpu_core@A.B@R + A.B:R", "MetricGroup": "G", "Unit": "cpu_core"},
      {"MetricName": "unknown", "MetricExpr": "C.D * cpu_core@C.D@R", "MetricGroup": "G", "Unit": "cpu_core"},
      {"MetricName": "on_core", "MetricExpr": "A.B / cs@cpu\\=cpu_core@", "MetricGroup": "G", "Unit": "cpu_core"}])";
  FakeKernel kernel(machines::alder_lake());
  EXPECT_THAT(stat(kernel, with_json(json, "-M G")),
              AllOf(HasSubstr("2502.5 known"), HasSubstr("1.00 on_core"), HasSubstr("cannot use the metric unknown")));
  EXPECT_THAT(stat(kernel, with_json(json, "-M unknown")),
              AllOf(HasSubstr("retirement latency"), Not(HasSubstr("elapsed"))));
}

TEST_F(StatOnModel, AMetricsConstraintKeepsItsEventsApart) {
  const auto is_grouped = [&](FakeMachine machine, std::string_view constraint) {
    FakeKernel kernel(std::move(machine));
    kernel.count = [](const FakeEvent& event) { return FakeCount{event.leader ? 2U : 1U, 5, 5}; };
    const std::string json =
        fmt::format(R"([{{"MetricName": "m", "MetricExpr": "r1 * r2", "MetricConstraint": "{}"}}])", constraint);
    return nlohmann::json::parse(stat(kernel, with_json(json, "-j --metric-only -M m")))["m"] == "2.0";
  };
  FakeMachine watched = machines::skylake();
  watched.files["/proc/sys/kernel/nmi_watchdog"] = "1\n";
  EXPECT_FALSE(is_grouped(machines::skylake(), "NO_GROUP_EVENTS"));
  EXPECT_TRUE(is_grouped(machines::skylake(), "NO_GROUP_EVENTS_NMI"));
  EXPECT_FALSE(is_grouped(watched, "NO_GROUP_EVENTS_NMI"));
  EXPECT_FALSE(is_grouped(machines::skylake(), "NO_GROUP_EVENTS_SMT"));
  EXPECT_TRUE(is_grouped(machines::arm64(), "NO_GROUP_EVENTS_SMT"));
}

TEST_F(StatOnModel, NoNameEndsAFieldOfCsv) {
  FakeMachine machine = machines::virtual_machine();
  machine.files["/sys/fs/cgroup/a;b/cgroup.procs"] = "\n";
  FakeKernel kernel(machine);
  EXPECT_EQ(stat(kernel, "-x, -e cs/name='#a,\"b'/"), "1000,,\\x23a\\x2c\\x22b,1000000,100.00,,\n");
  EXPECT_EQ(stat(kernel, "-x; -C 0 -e cs/name='a,b'/ -G a;b"), "1000;;a,b;a\\x3bb;1000000;100.00;;\n");
  EXPECT_EQ(stat(kernel, "-x:: -e cs/name=a:b:/"), "1000::::a:b\\x3a::1000000::100.00::::\n");
  EXPECT_EQ(stat(kernel, "-xx -e cs/name=axb/"), "1000xxa_bx1000000x100.00xx\n");
  EXPECT_THAT(stat(kernel, with_json(R"([{"MetricName": "a|b", "MetricExpr": "cs"}])", "-x| --metric-only -M a|b")),
              ::testing::StartsWith("a\\x7cb|\n"));
  EXPECT_EQ(nlohmann::json::parse(stat(kernel, "-j -e cs/name='\"a\\'/"))["event"], "\"a\\");
}

TEST_F(StatOnModel, SumsByCacheAndByCluster) {
  FakeMachine machine = machines::skylake();
  for (int cpu = 0; cpu < 4; ++cpu) {
    const std::string folder = fmt::format("/sys/devices/system/cpu/cpu{}/", cpu);
    machine.files[folder + "topology/cluster_id"] = cpu == 3 ? "8\n" : "0\n";
    machine.files[folder + "cache/index0/level"] = "2\n";
    machine.files[folder + "cache/index0/shared_cpu_list"] = cpu < 2 ? "0-1\n" : "2-3\n";
    machine.files[folder + "cache/index1/level"] = "3\n";
    machine.files[folder + "cache/index1/shared_cpu_list"] = "0-3\n";
  }
  FakeKernel kernel(machine);
  kernel.count = [](const FakeEvent&) { return FakeCount{10, 5, 5}; };
  const std::string by_l2 = "S0-D0-L2-ID0,2,20,,cycles,10,100.00,,\nS0-D0-L2-ID2,2,20,,cycles,10,100.00,,\n";
  EXPECT_EQ(stat(kernel, "-x, -a -e cycles --per-cache"), "S0-D0-L3-ID0,4,40,,cycles,20,100.00,,\n");
  EXPECT_EQ(stat(kernel, "-x, -a -e cycles --per-cache=l2"), by_l2);
  EXPECT_EQ(stat(kernel, "-x, -a -e cycles --per-cluster"),
            "S0-D0-CLS0,3,30,,cycles,15,100.00,,\nS0-D0-CLS8,1,10,,cycles,5,100.00,,\n");
  EXPECT_THAT(stat(kernel, "-a -e cycles --per-cache=L4"), HasSubstr("none of level 4"));
  stat(kernel, "record -a -e cycles -o " + box.path("counts.data"));
  EXPECT_EQ(stat(kernel, "report -x, --per-cache=L2 -i " + box.path("counts.data"), {}), by_l2);
}

TEST_F(StatOnModel, ArrangesTheEventsOfMetricsAsAsked) {
  FakeKernel kernel(machines::skylake());
  kernel.count = [](const FakeEvent& event) { return FakeCount{event.leader ? 2U : 1U, 5, 5}; };
  const std::string both =
      with_json(R"([{"MetricName": "up", "MetricExpr": "cycles / instructions", "MetricGroup": "transaction"},
    {"MetricName": "down", "MetricExpr": "instructions / cycles", "MetricGroup": "transaction"}])",
                "-x, -T");
  const auto counts = [&](std::string_view more) {
    std::string firsts;
    const std::string text = stat(kernel, fmt::format("{} {}", both, more));
    for (const std::string_view line : split_list(text, '\n')) firsts += line.substr(0, line.find(','));
    return firsts;
  };
  EXPECT_EQ(counts(""), "12");
  EXPECT_EQ(counts("--metric-no-group"), "11");
  EXPECT_EQ(counts("--metric-no-merge"), "1212");
}

TEST_F(StatOnModel, LeavesOutOtherPmusAndZeros) {
  FakeKernel kernel(machines::sapphire_rapids());
  EXPECT_THAT(stat(kernel, "-a --no-merge -e uncore_imc/event=4/ --pmu-filter imc_1"),
              AllOf(HasSubstr("uncore_imc_1/"), Not(HasSubstr("imc_0"))));
  EXPECT_THAT(stat(kernel, "-a -e uncore_imc/event=4/ --pmu-filter cha"), HasSubstr("none of its PMUs"));
  kernel.count = [](const FakeEvent& event) { return FakeCount{event.attr.config, 5, 5}; };
  EXPECT_EQ(stat(kernel, "-x, --bpf-counters -e cycles,instructions:b --hide-zero-events"),
            "1,,instructions:b,5,100.00,,\n");
}

}  // namespace
}  // namespace sonde::testing
