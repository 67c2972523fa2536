// Whole commands on machines that we lack.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "support/machines.h"
#include "support/sandbox.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

// The words are split at spaces.
Outcome run_on_model(FakeKernel& kernel, std::string_view line) {
  const std::vector<std::string_view> words = split_list(line, ' ');
  return run_in_process(kernel, {words.begin(), words.end()});
}

Outcome run_on_model(FakeMachine machine, std::string_view line) {
  FakeKernel kernel(std::move(machine));
  return run_on_model(kernel, line);
}

// Runs a recording command, and gives the lines of `evlist` for its file.
std::vector<std::string> recorded_events(FakeMachine machine, std::string_view command, std::string_view listing) {
  const Sandbox box;
  FakeKernel kernel(std::move(machine));
  const Outcome recorded = run_on_model(kernel, fmt::format("{} -N -o {} true", command, box.path("data")));
  EXPECT_EQ(recorded.status, 0) << kernel.machine().name << ": " << recorded.err;
  const Outcome listed = run_on_model(kernel, fmt::format("evlist {} -i {}", listing, box.path("data")));
  std::vector<std::string> lines;
  for (const std::string_view line : split_list(listed.out, '\n')) {
    if (!line.starts_with('#')) lines.emplace_back(line);
  }
  return lines;
}

auto is_memory_event(std::string_view name, std::string_view config, int precision) {
  return AllOf(StartsWith(fmt::format("{}: ", name)), HasSubstr(fmt::format("config: {},", config)),
               HasSubstr(fmt::format("precise_ip: {},", precision)), Not(HasSubstr("exclude_")),
               Not(HasSubstr("inherit")),
               HasSubstr("sample_type: IP|TID|TIME|ADDR|CPU|PERIOD|IDENTIFIER|DATA_SRC|WEIGHT_STRUCT,"));
}

TEST(MemRecord, OpensEachEventOfAHybridMachineAtItsOwnPrecision) {
  EXPECT_THAT(
      recorded_events(machines::alder_lake(), "mem record -a", "-v"),
      ElementsAre(AllOf(is_memory_event("cpu_atom/mem-loads,ldlat=30/P", "0x5d0", 3), HasSubstr("config1 }: 0x1e")),
                  is_memory_event("cpu_atom/mem-stores/P", "0x6d0", 3),
                  is_memory_event("cpu_core/mem-loads-aux/", "0x8203", 3),
                  AllOf(is_memory_event("cpu_core/mem-loads,ldlat=30/", "0x1cd", 2), Not(HasSubstr("disabled"))),
                  is_memory_event("cpu_core/mem-stores/P", "0x2cd", 3),
                  AllOf(StartsWith("dummy:u"), HasSubstr("mmap_data: 1"))));
  EXPECT_THAT(
      recorded_events(machines::alder_lake(), "mem record -a", "-g"),
      ElementsAre("cpu_atom/mem-loads,ldlat=30/P", "cpu_atom/mem-stores/P",
                  "{cpu_core/mem-loads-aux/,cpu_core/mem-loads,ldlat=30/}", "cpu_core/mem-stores/P", "dummy:u"));
}

TEST(MemRecord, UsesEachVendorsEvents) {
  EXPECT_THAT(recorded_events(machines::skylake(), "mem record -t load --ldlat 64", ""),
              ElementsAre("cpu/mem-loads,ldlat=64/P"));
  EXPECT_THAT(recorded_events(machines::sapphire_rapids(), "mem record", "-g"),
              ElementsAre("{cpu/mem-loads-aux/,cpu/mem-loads,ldlat=30/}", "cpu/mem-stores/P"));
  EXPECT_THAT(recorded_events(machines::zen(), "mem record", ""), ElementsAre("ibs_op//"));
  EXPECT_THAT(
      recorded_events(machines::zen_with_filter(), "mem record -U", "-v"),
      ElementsAre(AllOf(StartsWith("ibs_op/ldlat=0/"), HasSubstr("exclude_kernel"), HasSubstr("config2 }: 0x1"))));
}

TEST(MemRecord, SaysWhyAMachineCannot) {
  EXPECT_THAT(run_on_model(machines::virtual_machine(), "mem record true").err, HasSubstr("no hardware counters"));
  EXPECT_THAT(run_on_model(machines::zen(), "mem record --ldlat 200 true").err,
              HasSubstr("cannot choose loads by latency"));
  EXPECT_THAT(run_on_model(machines::skylake(), "mem record -e list").out, HasSubstr("ldlat-stores  cpu/mem-stores/P"));
}

TEST(C2cRecord, AddsPhysicalAddressesWhereTheyAreAllowed) {
  EXPECT_THAT(recorded_events(machines::skylake(), "c2c record -e ldlat-loads", "-v"),
              ElementsAre(HasSubstr("|CPU|PERIOD|DATA_SRC|PHYS_ADDR|")));
  EXPECT_THAT(recorded_events(machines::skylake().with_user(2), "c2c record -e ldlat-loads", "-v"),
              ElementsAre(HasSubstr("|CPU|PERIOD|DATA_SRC|WEIGHT_STRUCT")));
}

TEST(ModelledMachines, RecordAndStatWorkOnEachWithEachKernel) {
  for (FakeMachine& machine : machines::all()) {
    for (const auto& [major, minor] : {std::pair(4, 18), {5, 10}, {6, 12}}) {
      machine.with_version(major, minor).with_user(2);
      const bool has_counters = machine.name != "virtual_machine";
      const std::vector<std::string> events = recorded_events(machine, "record -g", "");
      EXPECT_THAT(events, ::testing::Contains(HasSubstr(has_counters ? "cycles" : "task-clock"))) << machine.name;
      const Outcome counted = run_on_model(machine, "stat -ddd true");
      EXPECT_EQ(counted.status, 0) << counted.err;
      EXPECT_THAT(counted.err, HasSubstr(has_counters ? "insn_per_cycle" : "no hardware counters")) << machine.name;
    }
  }
}

TEST(ModelledMachines, RecordsBranchesWhereTheCpuKeepsThem) {
  EXPECT_THAT(recorded_events(machines::skylake(), "record -j any_call,u", "-v"),
              ElementsAre(HasSubstr("branch_sample_type: USER|ANY_CALL")));
  EXPECT_THAT(recorded_events(machines::skylake(), "record -b -c 1000", "-F"),
              ElementsAre("cycles:P: sample_period=1000"));
  EXPECT_THAT(run_on_model(machines::virtual_machine(), "record -b --dry-run").err, HasSubstr("no hardware counters"));
}

TEST(ModelledMachines, ACopyOfSysfsIsPlannedForWithoutOpeningAnything) {
  const Sandbox box;
  FakeKernel(machines::alder_lake()).copy_sysfs_to(box.path("sys"));
  EXPECT_THAT(box.must("SYSFS_PATH=sys sonde record --dry-run -v -a -e cycles"),
              HasSubstr("config: 0xa00000000 (cpu_atom/PERF_COUNT_HW_CPU_CYCLES/)"));
  EXPECT_THAT(box.must("SYSFS_PATH=sys sonde mem record --dry-run -v"),
              HasSubstr("cpu_core/mem-loads-aux/: type: 4 (cpu_core)"));
  EXPECT_THAT(box.run("SYSFS_PATH=sys sonde stat true").err, HasSubstr("SYSFS_PATH is set"));
  EXPECT_THAT(box.run("SYSFS_PATH=none sonde list").err, HasSubstr("not a copy of /sys"));
}

TEST(ModelledStat, ScalesAnEventThatTookTurns) {
  FakeKernel kernel(machines::skylake());
  kernel.count = [](const FakeEvent&) { return FakeCount{.value = 1000, .enabled = 400, .running = 100}; };
  EXPECT_EQ(run_on_model(kernel, "stat -x, -e cycles true").err, "4000,,cycles,100,25.00,,\n");
  EXPECT_EQ(run_on_model(kernel, "stat -x, --no-scale -e cycles true").err, "1000,,cycles,100,25.00,,\n");
  kernel.count = [](const FakeEvent&) { return FakeCount{.value = 0, .enabled = 400, .running = 0}; };
  EXPECT_EQ(run_on_model(kernel, "stat -x; -e cycles true").err, "<not counted>;;cycles;0;0.00;;\n");
}

TEST(ModelledStat, KeepsTheRestOfAGroupWhoseLeaderTheMachineLacks) {
  EXPECT_EQ(run_on_model(machines::arm64(), "stat -x, -e {ref-cycles,cycles,bus-cycles,instructions} true").err,
            "<not supported>,,ref-cycles,0,100.00,,\n1000,,cycles,1000000,100.00,,\n"
            "<not supported>,,bus-cycles,0,100.00,,\n1000,,instructions,1000000,100.00,,\n");
}

TEST(ModelledStat, SumsByEachPartOfTheMachine) {
  FakeKernel kernel(machines::sapphire_rapids());
  kernel.count = [](const FakeEvent& event) { return FakeCount{uint64_t{1} << event.place.cpu, 5, 5}; };
  const auto rows = [&](std::string_view options) {
    return run_on_model(kernel, fmt::format("stat -x, {} true", options)).err;
  };
  EXPECT_EQ(rows("-e cs -a"), "255,,cs,40,100.00,,\n");
  EXPECT_EQ(rows("-e cs -C 1,6 -A"), "CPU1,2,,cs,5,100.00,,\nCPU6,64,,cs,5,100.00,,\n");
  EXPECT_EQ(rows("-e cs -C 1-3 --per-core"), "S0-D0-C0,1,2,,cs,5,100.00,,\nS0-D0-C1,2,12,,cs,10,100.00,,\n");
  EXPECT_EQ(rows("-e cs -a --per-socket"), "S0,4,15,,cs,20,100.00,,\nS1,4,240,,cs,20,100.00,,\n");
  EXPECT_EQ(rows("-e cs -C 4-7 --per-die"), "S1-D0,4,240,,cs,20,100.00,,\n");
  EXPECT_EQ(rows("-e cs -C 4-7 --per-node"), "N1,4,240,,cs,20,100.00,,\n");
  EXPECT_EQ(rows("-e cs/percore,name=n/ -C 0-1 -A --percore-show-thread"),
            "CPU0,3,,n,10,100.00,,\nCPU1,3,,n,10,100.00,,\n");
}

TEST(ModelledStat, MergesUncorePmusAndAppliesTheirUnit) {
  FakeKernel kernel(machines::sapphire_rapids());
  kernel.count = [](const FakeEvent&) { return FakeCount{16384, 5, 5}; };
  EXPECT_EQ(run_on_model(kernel, "stat -x, -e imc/cas_count_read/ true").err,
            "4.00,MiB,imc/cas_count_read/,20,100.00,,\n");
  EXPECT_THAT(run_on_model(kernel, "stat -x, -a --no-merge -e imc/cas_count_read/ true").err,
              HasSubstr("\n2.00,MiB,uncore_imc_1/cas_count_read/,10,"));
}

TEST(ModelledStat, DoesNotCountAThreadTwiceWhenItMergesCoreTypes) {
  FakeKernel kernel(machines::alder_lake());
  kernel.count = [](const FakeEvent& event) {
    return event.pmu->name == "cpu_core" ? FakeCount{900, 100, 75} : FakeCount{100, 100, 25};
  };
  EXPECT_EQ(run_on_model(kernel, "stat -x, --hybrid-merge -e cycles true").err, "1000,,cycles,100,100.00,,\n");
  EXPECT_EQ(run_on_model(kernel, "stat -x, --cputype atom --no-scale -e cycles true").err,
            "100,,cpu_atom/cycles/,25,25.00,,\n");
}

TEST(ModelledStat, CountsInCgroups) {
  const auto rows = [](std::string_view options) {
    return run_on_model(machines::virtual_machine(), fmt::format("stat -x, {} true", options)).err;
  };
  EXPECT_EQ(rows("-e cs,faults -G web,"), "2000,,cs,web,2000000,100.00,,\n2000,,faults,,2000000,100.00,,\n");
  EXPECT_THAT(rows("-e cs --for-each-cgroup ^web,db"), ContainsRegex("cs,web,.*\n.*cs,web/api,.*\n.*cs,db,"));
  EXPECT_THAT(rows("-e cs -G nope"), HasSubstr("cannot use the cgroup 'nope'"));
}

TEST(ModelledStat, GivesTheMeanAndItsSpreadOverRuns) {
  FakeKernel kernel(machines::skylake());
  kernel.count = [](const FakeEvent& event) { return FakeCount{event.id * 100, 5, 5}; };
  // 100, 200 and 300 have a standard deviation of 100, so their mean is good to 100 / sqrt(3).
  EXPECT_EQ(run_on_model(kernel, "stat -x, -r3 -e cs true").err, "200,,cs,28.87%,5,100.00,,\n");
}

TEST(ModelledStat, ComputesTopdownFromSysfsAlone) {
  FakeKernel kernel(machines::alder_lake());
  kernel.count = [](const FakeEvent& event) {
    const std::map<uint64_t, uint64_t> slots = {{0x8000, 40}, {0x8100, 10}, {0x8200, 20}, {0x8300, 30}, {0x8700, 25}};
    return FakeCount{slots.contains(event.config) ? slots.at(event.config) : 100, 5, 5};
  };
  const auto level1 = nlohmann::json::parse(run_on_model(kernel, "stat -j --topdown true").err);
  EXPECT_EQ(level1["%  tma_retiring [cpu_core]"], "40.0");
  EXPECT_EQ(level1["%  tma_backend_bound [cpu_core]"], "30.0");
  EXPECT_EQ(level1["%  tma_frontend_bound [cpu_atom]"], "25.0");
  EXPECT_THAT(run_on_model(kernel, "stat -x, -M TopdownL2 true").err, HasSubstr("5.0,%  tma_core_bound"));
  EXPECT_THAT(run_on_model(machines::zen(), "stat --topdown true").err, HasSubstr("sonde/events"));
}

TEST(ModelledStat, ComputesSkylakesTopdownWithTheScalesOfItsEvents) {
  FakeKernel kernel(machines::skylake());
  kernel.count = [](const FakeEvent& event) {
    const std::map<uint64_t, uint64_t> counts = {{0x3c, 500}, {0x10e, 450}, {0x2c2, 400}, {0x19c, 200}, {0x10d, 25}};
    return FakeCount{counts.at(event.config & 0xffff), 5, 5};
  };
  const auto shares = nlohmann::json::parse(run_on_model(kernel, "stat -j -a -M topdownl1 --metric-only true").err);
  EXPECT_EQ(shares, (nlohmann::json{{"%  tma_retiring", "40.0"},
                                    {"%  tma_bad_speculation", "10.0"},
                                    {"%  tma_frontend_bound", "20.0"},
                                    {"%  tma_backend_bound", "30.0"}}));
}

TEST(ModelledStat, ComputesAVendorsMetrics) {
  const Sandbox box;
  box.write("m.json", R"([{"EventName": "UOPS.ALL", "EventCode": "0xc2"},
      {"MetricName": "upi", "MetricExpr": "UOPS.ALL / instructions", "MetricGroup": "Mine;Other"},
      {"MetricName": "excess", "MetricExpr": "upi - #num_cores", "MetricGroup": "Mine", "ScaleUnit": "100%"}])");
  FakeKernel kernel(machines::skylake());
  kernel.count = [](const FakeEvent& event) { return FakeCount{event.config == 0xc2 ? 300U : 100U, 5, 5}; };
  EXPECT_EQ(run_on_model(kernel, fmt::format("stat -x, --events-dir {} -M mine true", box.path())).err,
            "300,,UOPS.ALL,5,100.00,3.0,upi\n,,,,,100.0,%  excess\n100,,instructions,5,100.00,,\n");
  EXPECT_THAT(run_on_model(kernel, fmt::format("stat --events-dir {} -M exces true", box.path())).err,
              HasSubstr("'excess'"));
}

TEST(ModelledStat, AReportRegroupsWhatWasRecorded) {
  const Sandbox box;
  FakeKernel kernel(machines::sapphire_rapids());
  const std::string live =
      run_on_model(kernel,
                   fmt::format("stat record -o {} -x, -a --per-core -e cs,power/energy-pkg/ true", box.path("d")))
          .err;
  EXPECT_THAT(live, HasSubstr("S1-D0-C0,1,0.00,Joules,power/energy-pkg/"));
  EXPECT_EQ(run_on_model(kernel, fmt::format("stat report -i {} -x, --per-core", box.path("d"))).err, live);
}

TEST(ModelledList, ShowsOnlyWhatOpens) {
  const auto names = [](FakeMachine machine, std::string_view what) {
    return run_on_model(std::move(machine), fmt::format("list --raw-dump {}", what)).out;
  };
  EXPECT_THAT(names(machines::zen().with_user(2), "hw"),
              AllOf(HasSubstr("stalled-cycles-frontend "), Not(HasSubstr("ref-cycles"))));
  EXPECT_THAT(names(machines::skylake(), "cache"), AllOf(HasSubstr("LLC-load-misses "), Not(HasSubstr("dTLB"))));
  EXPECT_EQ(names(machines::virtual_machine(), "hw cache pmu"), "msr/tsc/ ");
  EXPECT_EQ(names(machines::skylake(), "sched:*"), "sched:sched_switch sched:sched_waking ");
  EXPECT_EQ(names(machines::sapphire_rapids(), "metricgroup"), "TopdownL1 TopdownL2 ");
  EXPECT_THAT(names(machines::virtual_machine(), "metric"),
              AllOf(HasSubstr("CPUs_utilized"), Not(HasSubstr("insn_per_cycle"))));
}

TEST(ModelledList, EveryEventInItsJsonCanBeCounted) {
  for (const FakeMachine& machine : machines::all()) {
    FakeKernel kernel(machine);
    const auto entries = nlohmann::json::parse(run_on_model(kernel, "list --json hw cache sw pmu tracepoint").out);
    std::vector<std::string> names;
    for (const auto& entry : entries) {
      // IBS only samples, and libpfm4's names are those of the CPU that runs this test.
      if (!entry.value("Unit", "").starts_with("ibs") && entry["EventType"] != "Vendor event")
        names.push_back(entry["EventName"]);
    }
    const Outcome counted = run_on_model(kernel, fmt::format("stat -e {} true", fmt::join(names, ",")));
    EXPECT_EQ(counted.status, 0) << counted.err;
    EXPECT_THAT(counted.err, Not(HasSubstr("not supported"))) << machine.name;
  }
}

}  // namespace
}  // namespace sonde::testing
