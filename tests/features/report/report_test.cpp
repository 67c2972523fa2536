// report on made-up recordings, whose functions a kallsyms file names.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "base/lines.h"
#include "support/made_up_kernel.h"
#include "support/sandbox.h"
#include "support/shuffled_recording.h"
#include "support/tracepoint_builder.h"

namespace sonde::features {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
namespace fields = perfdata::sample_field;

class Report : public ::testing::Test, protected testing::MadeUpKernel {
 protected:
  Report() {
    sandbox.write("kallsyms", kallsyms());
    start({testing::timer_event(fields::callchain)});
    add(7, {in_scan, in_parse, in_main}, 50);
    add(7, {in_parse, in_parse, in_main}, 20);
    add(8, {in_emit, in_main}, 30);
  }

  void start(std::vector<perfdata::Event> events) {
    built = testing::RecordingBuilder(std::move(events));
    add_map(built);
    built.exec(1, 7, "cc").exec(1, 8, "as");
  }

  // Each is a second after the last, and on the CPU with the number of its process.
  void add(int32_t pid, std::vector<uint64_t> stack, uint64_t period, size_t event = 0, perfdata::Sample sample = {}) {
    now += 1'000'000'000;
    add_sample(built, {.pid = pid, .tid = pid, .time = now, .cpu = static_cast<uint32_t>(pid)}, std::move(stack),
               period, event, sample);
  }

  testing::Outcome run(std::string_view options) {
    std::vector<std::string> words = {"report", "-i", built.write(sandbox.path("perf.data")), "--kallsyms",
                                      sandbox.path("kallsyms")};
    for (const std::string_view word : split_list(options, ' ')) words.emplace_back(word);
    return testing::run_in_process(words);
  }

  // The lines that are not comments, with single spaces between their words.
  std::vector<std::string> rows(std::string_view options) {
    const testing::Outcome outcome = run(options);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    std::vector<std::string> found;
    for (LineReader lines(outcome.out); const auto line = lines.next();) {
      if (!line->starts_with('#')) found.push_back(fmt::to_string(fmt::join(split_list(*line, ' '), " ")));
    }
    return found;
  }

  testing::Sandbox sandbox;
  testing::RecordingBuilder built;
  uint64_t now = 0;
};

TEST_F(Report, HasPerfsLayout) {
  EXPECT_THAT(run("--no-children -g none -n").out,
              ::testing::EndsWith("# Total Lost Samples: 0\n"
                                  "#\n"
                                  "# Samples: 3  of event 'cpu-clock'\n"
                                  "# Event count (approx.): 100\n"
                                  "#\n"
                                  "# Overhead       Samples  Command  Shared Object      Symbol   \n"
                                  "# ........  ............  .......  .................  .........\n"
                                  "#\n"
                                  "    50.00%             1  cc       [kernel.kallsyms]  [k] scan\n"
                                  "    30.00%             1  as       [kernel.kallsyms]  [k] emit\n"
                                  "    20.00%             1  cc       [kernel.kallsyms]  [k] parse\n\n\n"));
}

TEST_F(Report, TakesItsDefaultsFromTheConfiguration) {
  built.write(sandbox.path("perf.data"));
  const std::string report = "sonde report --kallsyms kallsyms ";
  const std::string by_options = sandbox.must(report + "--no-children -s comm --percent-limit 40 -g folded,25,caller");
  const std::string plain = sandbox.must(report + "-s sym");
  sandbox.write(".perfconfig",
                "[report]\nchildren = false\nsort_order = comm\npercent-limit = 40\n"
                "[call-graph]\nprint-type = folded\nthreshold = 25\norder = caller\n");
  EXPECT_EQ(sandbox.must(report), by_options);
  EXPECT_EQ(sandbox.must(report + "--children -s sym --percent-limit 0 -g graph,0.5"), plain);
}

TEST_F(Report, CountsARecursiveFunctionsChildrenOnce) {
  EXPECT_THAT(rows("-g none -s sym"), ElementsAre("100.00% 0.00% [k] main", "70.00% 20.00% [k] parse",
                                                  "50.00% 50.00% [k] scan", "30.00% 30.00% [k] emit"));
}

TEST_F(Report, DrawsGraphsFromTheCaller) {
  EXPECT_THAT(run("-q -s dso").out, ::testing::StartsWith("   100.00%   100.00%  [kernel.kallsyms]\n"
                                                          "            |\n"
                                                          "            ---main\n"
                                                          "               |          \n"
                                                          "               |--70.00%--parse\n"
                                                          "               |          |          \n"
                                                          "               |          |--50.00%--scan\n"
                                                          "               |          |          \n"
                                                          "               |           --20.00%--parse\n"
                                                          "               |          \n"
                                                          "                --30.00%--emit\n\n"));
}

TEST_F(Report, DrawsNoForkWhereOnlyTheRowsOfTheCallersDiffer) {
  start({testing::timer_event(fields::callchain)});
  add(7, {in_scan, in_parse, in_emit, in_main}, 50);
  add(7, {in_scan, in_parse, in_emit + 4, in_main + 4}, 50);
  EXPECT_THAT(run("-q -s symoff -g graph,0,callee").out, HasSubstr("[k] parse+0x10\n"
                                                                   "            |\n"
                                                                   "            ---emit\n"
                                                                   "               main\n\n"));
}

TEST_F(Report, HasTheOtherGraphStyles) {
  EXPECT_THAT(rows("-s dso -g folded,25,callee,period"),
              ElementsAre(HasSubstr("kernel"), "50 scan;parse;main", "30 emit;main"));
  EXPECT_THAT(rows("-s dso -g flat,0,1,caller"), ElementsAre(HasSubstr("kernel"), "50.00%", "main", "parse", "scan"));
  EXPECT_THAT(rows("-s dso -g fractal,30"),
              ::testing::IsSupersetOf({"| |--71.43%--scan", "| --28.57%--[...]", "--30.00%--emit"}));
  EXPECT_THAT(rows("-s dso -g folded --max-stack 1"),
              ElementsAre(HasSubstr("kernel"), "50.00% scan", "30.00% emit", "20.00% parse"));
}

TEST_F(Report, FiltersKeepTheWholeAsTheirBaseUnlessAskedNotTo) {
  const std::string flat = "--no-children -g none -s sym ";
  EXPECT_THAT(rows(flat + "-c as"), ElementsAre("30.00% [k] emit"));
  EXPECT_THAT(rows(flat + "--pid 8 --percentage relative"), ElementsAre("100.00% [k] emit"));
  EXPECT_THAT(rows(flat + "-S scan,emit --percent-limit 40"), ElementsAre("50.00% [k] scan"));
  EXPECT_THAT(rows(flat + "--symbol-filter ars"), ElementsAre("20.00% [k] parse"));
  EXPECT_THAT(rows(flat + "-p ^parse -x"), ElementsAre("50.00% [k] scan parse", "20.00% [k] parse parse"));
  EXPECT_THAT(rows(flat + "-C 8"), ElementsAre("100.00% [k] emit"));
  EXPECT_THAT(rows(flat + "--time 1.5,"), ElementsAre("60.00% [k] emit", "40.00% [k] parse"));
}

TEST_F(Report, ReadsAListOfNamesHoweverItsFileWasSaved) {
  const std::string list = sandbox.write("names", "\xEF\xBB\xBFscan\r\n\r\nemit \r\n");
  EXPECT_THAT(rows("--no-children -g none -s sym -S file://" + list),
              ElementsAre("50.00% [k] scan", "30.00% [k] emit"));
}

TEST_F(Report, SortsByOtherKeysAndFields) {
  EXPECT_THAT(rows("--no-children -g none -s PID,cpu"), ElementsAre("70.00% 7:cc 007", "30.00% 8:as 008"));
  EXPECT_THAT(rows("-g none -F period,comm -s comm -t ;"), ElementsAre("30 ;as", "70 ;cc"));
  EXPECT_THAT(rows("--no-children -g none -s time --time-quantum 2s"),
              ElementsAre("50.00% 0.000000", "50.00% 2.000000"));
  EXPECT_THAT(rows("--no-children -g none -s symoff --percent-limit 50"), ElementsAre("50.00% [k] scan+0x10"));
  EXPECT_THAT(rows("-H -g none -s comm,sym"),
              ElementsAre("70.00% cc", "50.00% [k] scan", "20.00% [k] parse", "30.00% as", "30.00% [k] emit"));
}

TEST_F(Report, ShowsAGroupSideBySideAndOtherEventsApart) {
  start({testing::timer_event(0, "first", 1), testing::timer_event(0, "second", 2)});
  add(7, {in_scan}, 10, 0);
  add(7, {in_scan}, 1, 1);
  add(7, {in_emit}, 3, 1);
  const auto side_by_side = ElementsAre("100.00% 25.00% [k] scan", "0.00% 75.00% [k] emit");
  const auto apart = ElementsAre("100.00% [k] scan", "75.00% [k] emit", "25.00% [k] scan");
  EXPECT_THAT(rows("-s sym"), apart);
  EXPECT_THAT(rows("-s sym --group"), side_by_side);

  built.features.set_groups(std::vector<perfdata::EventGroup>{{"{anon_group}", 0, 2}});
  EXPECT_THAT(rows("-s sym"), side_by_side);
  EXPECT_THAT(rows("-s sym --no-group"), apart);
  EXPECT_THAT(run("").out, HasSubstr("of events 'anon group { first, second }'"));
}

TEST_F(Report, CountsBranchesAndShowsTheirHistory) {
  start({testing::timer_event(fields::branch_stack)});
  const std::vector<perfdata::Branch> branches = {{.from = in_parse, .to = in_scan, .mispredicted = 1, .cycles = 4},
                                                  {.from = in_main, .to = in_parse, .predicted = 1}};
  perfdata::Sample sample;
  sample.branches = perfdata::Packed(branches);
  add(7, {in_scan}, 100, 0, sample);

  EXPECT_THAT(rows("-b -s symbol_from,symbol_to,mispredict,cycles"),
              ElementsAre("50.00% [k] main [k] parse N -", "50.00% [k] parse [k] scan Y 4"));
  EXPECT_THAT(rows("--branch-history"), ::testing::Contains("parse +16 (predicted:0.0% cycles:4)"));
}

TEST_F(Report, WeighsMemoryAccesses) {
  start({testing::timer_event(fields::data_src | fields::weight)});
  perfdata::Sample sample;
  sample.data_src = 0x0a << 5, sample.weight = 10;
  add(7, {in_scan}, 1, 0, sample);
  sample.data_src = 0x82 << 5, sample.weight = 90;
  add(7, {in_scan}, 1, 0, sample);
  EXPECT_THAT(rows("--mem-mode -s mem,local_weight"), ElementsAre("90.00% Local RAM hit 90", "10.00% L1 hit 10"));
}

TEST_F(Report, SharesOutLatencyAmongTheThreadsThatRan) {
  start({testing::timer_event()});
  built.events[0].attr.context_switch = 1;
  add(7, {in_scan}, 100);
  built.add(perfdata::SwitchRecord{}, {8, 8, now + 1});
  add(7, {in_emit}, 100);
  add(8, {in_emit}, 100);
  EXPECT_THAT(rows("--latency -s sym,parallelism"),
              ElementsAre("50.00% 66.67% [k] emit 2", "50.00% 33.33% [k] scan 1"));
}

TEST_F(Report, ListsThreadsUnderTheirParents) {
  built.fork(2, 7, 9).map(3, 9, 0x1000, 0x1000, "/bin/tool");
  EXPECT_THAT(rows("--mmaps"), ElementsAre("0 0 -1 |swapper", "7 7 -1 | cc", "9 9 7 | cc",
                                           "1000-2000 r-xp 00000000 /bin/tool", "8 8 -1 | as"));
}

TEST_F(Report, KeepsControlCharactersOutOfItsOutput) {
  built.exec(2, 7, "\033[2J\n");
  EXPECT_THAT(rows("--no-children -g none -s comm"), ElementsAre(R"(70.00% \x1b[2J\x0a)", "30.00% as"));
}

TEST_F(Report, SaysWhatIsWrongAndWhatToDo) {
  EXPECT_THAT(run("-s symbl").err, HasSubstr("did you mean 'symbol'?"));
  EXPECT_EQ(run("-s symbl").status, 129);
  EXPECT_THAT(run("-g fractle").err, HasSubstr("did you mean 'fractal'?"));
  EXPECT_THAT(run("-b").err, HasSubstr("record with -b"));
  EXPECT_THAT(run("--latency").err, HasSubstr("record with --latency"));
  EXPECT_THAT(run("--total-cycles").err, HasSubstr("record with -b"));
  EXPECT_THAT(run("-c nobody").err, HasSubstr("no sample passes"));
  start({testing::timer_event()});
  EXPECT_THAT(run("").err, HasSubstr("has no samples"));
}

TEST(ReportProperty, AnyThreadCountAndAnyOrderThatTheRoundsAllowGiveTheSameText) {
  const testing::Sandbox sandbox;
  for (uint64_t seed = 0; seed < 2; ++seed) {
    const testing::RecordingBuilder sorted = testing::random_recording(seed, 14'000);  // More than two windows.
    sorted.write(sandbox.path("sorted.data"));
    testing::shuffle_within_rounds(sorted, seed).write(sandbox.path("shuffled.data"));
    const std::string expected = sandbox.must("SONDE_THREADS=1 sonde report -i sorted.data -g graph,0.05");
    EXPECT_THAT(expected, HasSubstr("lib3"));
    EXPECT_TRUE(sandbox.must("SONDE_THREADS=5 sonde report -i shuffled.data -g graph,0.05") == expected)
        << "seed " << seed;
  }
}

TEST_F(Report, GivesAFunctionTheSamplesOfItsIgnoredCallees) {
  EXPECT_THAT(rows("--no-children -g none -s sym --ignore-callees ^par"),
              ElementsAre("70.00% [k] parse", "30.00% [k] emit"));
  EXPECT_THAT(rows("--no-children -g folded,0,caller,period -s sym -S parse --ignore-callees parse"),
              ::testing::Contains("70 main;parse"));
  EXPECT_THAT(run("--ignore-callees (").err, HasSubstr("regular expression"));
}

TEST_F(Report, CountsOnlyBetweenTheSwitchingEvents) {
  start({testing::timer_event(), testing::timer_event(0, "begin", 2), testing::timer_event(0, "end", 3)});
  uint64_t period = 1;
  for (const size_t event : {0, 1, 0, 1, 0, 2, 0, 2, 1, 0}) {
    add(7, {in_scan}, event == 0 ? std::exchange(period, period * 2) : 100, event);
    built.end_round();
  }
  EXPECT_THAT(rows("-F period --switch-on begin --switch-off end"), ElementsAre("22", "100"));
  EXPECT_THAT(rows("-F period --switch-on begin --switch-off end --show-on-off-events"),
              ElementsAre("22", "300", "100"));
  EXPECT_THAT(rows("-F period --switch-off end"), ElementsAre("7", "200"));
  EXPECT_THAT(rows("-F period --switch-on begin --switch-off begin"), ElementsAre("18"));
  EXPECT_THAT(run("--switch-on bgin").err, HasSubstr("did you mean 'begin'"));
}

TEST_F(Report, SortsAGroupByAnyOfItsEventsAndSkipsEmptyOnes) {
  start(
      {testing::timer_event(0, "first", 1), testing::timer_event(0, "silent", 2), testing::timer_event(0, "last", 3)});
  add(7, {in_scan}, 9, 0);
  add(7, {in_emit}, 1, 0);
  add(7, {in_emit}, 5, 2);
  EXPECT_THAT(rows("--group -s sym"), ElementsAre("90.00% 0.00% [k] scan", "10.00% 100.00% [k] emit"));
  EXPECT_THAT(rows("--group -s sym --group-sort-idx 2 --no-skip-empty"),
              ElementsAre("10.00% 0.00% 100.00% [k] emit", "90.00% 0.00% 0.00% [k] scan"));
  EXPECT_THAT(run("--stats --no-skip-empty").out, HasSubstr("silent stats:"));
  EXPECT_THAT(run("--stats").out, ::testing::Not(HasSubstr("silent")));
}

TEST_F(Report, FiltersBySocketAndParallelism) {
  perfdata::CpuTopology topology{.socket_cpus = {"0-7", "8"},
                                 .core_cpus = {"0-8"},
                                 .places = std::vector<perfdata::CpuTopology::Cpu>(9, {0, 0, 0})};
  topology.places[8].socket = 1;
  built.features.set_cpu_count({9, 9});
  built.features.set_cpu_topology(topology);
  EXPECT_THAT(rows("--no-children -g none -s comm --socket-filter 1"), ElementsAre("30.00% as"));
  EXPECT_THAT(run("--parallelism 1").err, HasSubstr("record with --latency"));

  perfdata::Event switching = testing::timer_event();
  switching.attr.context_switch = 1;
  start({switching});
  add(7, {in_scan}, 25);
  built.add(perfdata::SwitchRecord{}, {.pid = 8, .tid = 8, .time = now + 1, .cpu = 8});
  add(8, {in_emit}, 75);
  EXPECT_THAT(rows("-F overhead,sym --parallelism 2-4"), ElementsAre("75.00% [k] emit"));
}

TEST_F(Report, SortsBySizesAddressesAndNamesWithoutDigits) {
  start({testing::timer_event(fields::addr | fields::phys_addr | fields::data_page_size | fields::code_page_size |
                              fields::transaction)});
  built.exec(2, 7, "pool-12x3").exec(2, 8, "pool-7x0");
  perfdata::Sample access;
  access.addr = 0x5047;
  access.phys_addr = 0x9047;
  access.data_page_size = 2 << 20;
  access.code_page_size = 4096;
  access.transaction = 0x2a00000006;
  add(7, {in_scan}, 3, 0, access);
  add(8, {in_scan}, 1, 0, access);
  EXPECT_THAT(rows("-s comm_nodigit,symbol_size,addr,symbol_iaddr"),
              ElementsAre("100.00% pool-<N>x<N> 256 0xffffffff81000310 [k] scan+0x10"));
  EXPECT_THAT(rows("-s phys_daddr,data_page_size,code_page_size,transaction"),
              ElementsAre("100.00% [.] 0x0000000000009047 2M 4K TX SYNC :2a"));
  EXPECT_THAT(rows("-s dcacheline"), ElementsAre("75.00% [.] 0x0000000000005040", "25.00% [.] 0x0000000000005040"));
}

TEST_F(Report, SortsByTheFieldsOfTracepoints) {
  testing::TracepointBuilder traced;
  const size_t put =
      traced.define("shop", "put", "item_comm,flags", R"("item_comm=%s flags=%x", REC->item_comm, REC->flags)");
  const size_t take = traced.define("shop", "take", "item_comm");
  traced.hit(put, {.pid = 7, .tid = 7, .time = 1, .cpu = 0}, {"tea", 255});
  traced.hit(put, {.pid = 7, .tid = 7, .time = 2, .cpu = 0}, {"jam", 255});
  traced.hit(take, {.pid = 7, .tid = 7, .time = 3, .cpu = 0}, {"oat"});
  built = static_cast<testing::RecordingBuilder&>(traced);
  const std::string plain = "--no-children -g none ";
  EXPECT_THAT(rows(plain + "-s item_comm"), ElementsAre("50.00% jam", "50.00% tea", "100.00% oat"));
  EXPECT_THAT(rows(plain + "-s put.flags,%2.*"), ElementsAre("100.00% ff", "100.00% oat"));
  EXPECT_THAT(rows(plain + "-s flags/raw"), ElementsAre("100.00% 255", "100.00%"));
  EXPECT_THAT(rows(plain + "--raw-trace"), ElementsAre("50.00% jam 255", "50.00% tea 255", "100.00% oat"));
  EXPECT_THAT(rows(plain + "--raw-trace -s trace"), ::testing::Contains("50.00% item_comm=tea flags=255"));
  EXPECT_THAT(run("-s flasg").err, HasSubstr("did you mean 'flags'"));
}

TEST_F(Report, DumpsInTheOrderOfTheFileIfAsked) {
  now = 0;
  add(7, {in_emit}, 77);
  const auto is_last = [&](std::string_view options) {
    const std::string text = run(options).out;
    return text.find("period: 77") > text.find("period: 30");
  };
  EXPECT_FALSE(is_last("-D"));
  EXPECT_TRUE(is_last("-D --disable-order"));
  for (const char* command : {"annotate -D -i perf.data", "sched map -D -i perf.data", "diff -D perf.data perf.data",
                              "script --dump-unsorted-raw-trace -i perf.data"})
    EXPECT_THAT(sandbox.must(fmt::format("sonde {}", command)), HasSubstr("period: 77")) << command;
}

}  // namespace
}  // namespace sonde::features
