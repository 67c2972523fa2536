// flame, export and data convert on made-up recordings, whose functions a kallsyms file names.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "support/abilities.h"
#include "support/made_up_kernel.h"
#include "support/recording_builder.h"
#include "support/sandbox.h"

namespace sonde::features {
namespace {

class FlameTest : public ::testing::Test, protected testing::Sandbox, protected testing::MadeUpKernel {
 protected:
  static constexpr uint64_t millisecond = 1'000'000;
  static constexpr uint64_t in_shift = in_parse, in_tag = in_emit;

  FlameTest() {
    write("kallsyms", kallsyms({"main", "operator<<", "scan", "</script><!--&\""}));
    add_map(built);
    built.exec(1, 7, "cc").exec(1, 8, "as").exec(1, 9, "pool");
    add(5, 7, {in_scan, in_shift, in_main});
    add(2, 7, {in_shift, in_shift, in_main});
    add(3, 8, {in_tag, in_main});
    built.write(path("perf.data"));
  }

  // Each is a second after the last, and on the CPU with the number of its process.
  void add(int times, int32_t pid, const std::vector<uint64_t>& stack, uint64_t period = millisecond,
           size_t event = 0) {
    for (int i = 0; i < times; ++i) {
      now += 1000 * millisecond;
      add_sample(built, {.pid = pid, .tid = pid, .time = now, .cpu = static_cast<uint32_t>(pid)}, stack, period, event);
    }
  }

  void add_a_wait() {
    built.events.push_back(testing::timer_event(perfdata::sample_field::callchain, "offcpu-time", 2));
    built.events.back().attr.config = 10;  // bpf-output
    add(1, 9, {in_main}, 10 * millisecond, 1);
    built.write(path("perf.data"));
  }

  std::string sonde(std::string_view words) const {
    return must(fmt::format("sonde {} -i perf.data --kallsyms kallsyms", words));
  }

  testing::RecordingBuilder built{{testing::timer_event(perfdata::sample_field::callchain)}};
  uint64_t now = 0;
};

TEST_F(FlameTest, FoldsTheStacksThatPassTheFilters) {
  const std::string as = "as;main;</script><!--&\" 3\n", shift = "cc;main;operator<<;operator<< 2\n",
                    scan = "cc;main;operator<<;scan 5\n";
  const std::pair<std::string, std::string> cases[] = {
      {"", as + shift + scan},
      {"-U --no-inline -d '[kernel.kallsyms]' -e CPU-clock", as + shift + scan},
      {"-c as", as},
      {"--pid 7", shift + scan},
      {"--tid 8 -C 8", as},
      {"-S scan", scan},
      {"--symbol-filter oper", shift},
      {"-x -p '^oper'", shift + scan},
      {"--time 5.5,7.5", shift},
      {"-c cc --max-stack 1 --root none", "operator<< 2\nscan 5\n"},
      {"-S scan --root thread --mark-kinds --weight period", "cc-7/7;main_[k];operator<<_[k];scan_[k] 5000000\n"},
      {"-c nobody", ""}};
  for (const auto& [options, expected] : cases)
    EXPECT_EQ(sonde("flame --format folded " + options), expected) << options;
  EXPECT_EQ(sonde("export --format folded"), as + shift + scan);
  EXPECT_EQ(must("cat perf.data | sonde flame --format folded --kallsyms kallsyms"), as + shift + scan);
}

TEST_F(FlameTest, AddsWaitingToRunningAndHidesIdleThreads) {
  add_a_wait();
  EXPECT_THAT(sonde("export --format folded"), ::testing::EndsWith("scan 5000000\npool;main;[waiting] 10000000\n"));
  EXPECT_THAT(sonde("export --format folded --hide-idle"), ::testing::EndsWith("scan 5000000\n"));
  EXPECT_EQ(sonde("export --format folded -e offcpu-time"), "pool;main;[waiting] 10000000\n");
}

TEST_F(FlameTest, ReadsFoldedStacksHoweverTheyWereSaved) {
  const std::pair<std::string, std::string> cases[] = {
      {"\xEF\xBB\xBF# made by hand\r\n\r\na; b c\t2\r\na;b c  3 \r\na_[k] 1", "a 1\na;b c 5\n"},
      {"a 0.5\na 1.25\nb 0\n", "a 1.750\n"},
      {"a;b 1 2\na 3 0\n", "a 3 0\na;b 1 2\n"},
      {"worker 1 2\nmain 3\n", "main 3\nworker_1 2\n"}};
  for (const auto& [saved, expected] : cases) {
    write("in", saved);
    EXPECT_EQ(must("sonde flame -i in -o out.FOLDED && cat out.FOLDED"), expected);
  }
}

TEST_F(FlameTest, ComparesAcrossRebuilds) {
  write("old", "main;parse.isra.0 100\nmain;gone 50\nmain;scan 100\n");
  write("new", "main;parse.constprop.1 300\nmain;scan 104\n");
  EXPECT_EQ(must("sonde flame -i new --diff old --format folded"),
            "main;gone 50 0\nmain;parse 100 300\nmain;scan 100 104\n");
  EXPECT_THAT(must("sonde flame -i new --diff old --format svg -o - --title T"),
              ::testing::AllOf(::testing::HasSubstr("before: 100 samples)</title><rect class=\"grew-2\""),
                               ::testing::HasSubstr("before: 100 samples)</title><rect class=\"same\"")));
  write("old", "cc;main;operator<<;scan 1\n");
  EXPECT_EQ(sonde("flame --diff perf.data --format folded -S scan"), "cc;main;operator<<;scan 5 5\n");
  EXPECT_THAT(sonde("flame --diff old --format folded"), ::testing::EndsWith("scan 1 5\n"));
}

TEST_F(FlameTest, SaysWhatIsWrongAndLeavesFilesAlone) {
  write("bad", "a 1\nb -2\n");
  write("huge", "a 1e19\nb 1e19\n");
  write("good", "a 1\n");
  write("wide", std::string("\xff\xfe"
                            "a\0 \0"
                            "1\0",
                            8));
  write("kept.html", "kept");
  const std::pair<std::string, std::string> cases[] = {
      {"flame -i bad -o kept.html", "line 2 does not end in a count"},
      {"flame -i huge -o new.html", "too large"},
      {"flame -i wide", "save it as UTF-8"},
      {"flame -i good -c cc", "it holds folded stacks"},
      {"flame -i good -o good --format folded", "it is also the input"},
      {"flame -i perf.data -o out.png", ".html, .svg or .folded"},
      {"flame -i perf.data -o /dev/full", "no space"},
      {"flame -i perf.data -e cycles", "choose among: cpu-clock"},
      {"flame -i perf.data -F 99", "need a command"},
      {"export -i perf.data", "no format is named"},
      {"export --format pprf", "did you mean 'pprof'"},
      {"export --format jsonl --label x", "KEY=VALUE"},
      {"data convert -i perf.data --to-json kept.html", "--force"}};
  for (const auto& [words, message] : cases) {
    const testing::Outcome outcome = run("sonde " + words);
    EXPECT_NE(outcome.status, 0) << words;
    EXPECT_THAT(outcome.err, ::testing::HasSubstr(message));
  }
  EXPECT_EQ(must("cat kept.html good; ls *.html"), "kepta 1\nkept.html\n");
}

TEST_F(FlameTest, ExportsJsonWithTheRightTotals) {
  using nlohmann::json;
  const json row = json::parse(sonde("export --format jsonl -c as --label 'service = a=b'"));
  EXPECT_EQ(row["labels"], json::parse(R"({"service":"a=b"})"));
  EXPECT_EQ(row["samples"], 3);
  EXPECT_EQ(row["period"], 3 * millisecond);
  EXPECT_EQ(row["stack"][1]["function"], "</script><!--&\"");

  const json speedscope = json::parse(sonde("export --format speedscope"));
  EXPECT_EQ(speedscope["profiles"][0]["weights"], json::parse("[5000000,2000000]"));
  EXPECT_EQ(speedscope["shared"]["frames"][speedscope["profiles"][0]["samples"][0][2].get<size_t>()]["name"], "scan");

  const json firefox = json::parse(must("sonde script report gecko -i perf.data && cat gecko_profile.json"));
  EXPECT_EQ(firefox["threads"][0]["name"], "as");
  EXPECT_EQ(firefox["threads"][0]["samples"]["time"], json::parse("[7000,8000,9000]"));
  EXPECT_EQ(firefox["threads"][0]["stackTable"]["prefix"], json::parse("[null,0]"));

  EXPECT_THAT(sonde("data convert --to-json - --time 10,"),
              ::testing::EndsWith(
                  "\t\"samples\": [\n\t\t{\n\t\t\t\"timestamp\": 10000000000,\n\t\t\t\"pid\": 8,\n\t\t\t\"tid\": 8,\n"
                  "\t\t\t\"cpu\": 8,\n\t\t\t\"comm\": \"as\",\n\t\t\t\"callchain\": [\n\t\t\t\t{\n"
                  "\t\t\t\t\t\"ip\": \"0xffffffff81000410\",\n\t\t\t\t\t\"symbol\": \"</script><!--&\\\"\",\n"
                  "\t\t\t\t\t\"dso\": \"[kernel.kallsyms]\"\n\t\t\t\t},\n\t\t\t\t{\n"
                  "\t\t\t\t\t\"ip\": \"0xffffffff81000110\",\n\t\t\t\t\t\"symbol\": \"main\",\n"
                  "\t\t\t\t\t\"dso\": \"[kernel.kallsyms]\"\n\t\t\t\t}\n\t\t\t]\n\t\t}\n\t]\n}\n"));
  EXPECT_THAT(sonde("flame --format svg -o -"),
              ::testing::HasSubstr("<title>&lt;/script&gt;&lt;!--&amp;&quot; (3.00 ms, 30.00%)"));
}

TEST_F(FlameTest, DoesNotDependOnTheNumberOfThreads) {
  for (int i = 0; i < 600; ++i)
    add(10, 7 + i % 2, {start + 0x100 * (1 + i % 4) + i % 5, start + 0x110 + 0x100 * (i % 3), in_main}, 1 + i);
  add_a_wait();
  for (const std::string_view words : {"flame -o -", "export --format pprof", "export --format firefox"}) {
    must(fmt::format(
        "for n in 1 3; do SONDE_THREADS=$n sonde {} -i perf.data --kallsyms kallsyms >out$n; done; cmp out1 out3",
        words));
  }
}

TEST_F(FlameTest, DrawsACommandAndPassesOnItsStatus) {
  if (!testing::may_open_events()) GTEST_SKIP() << "events cannot be opened here";
  const testing::Outcome outcome = run(R"(TMPDIR=. sonde flame -e cpu-clock:u -F 2000 -o out.folded -- \
      sh -c 'i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done; exit 3')");
  EXPECT_EQ(outcome.status, 3) << outcome.err;
  EXPECT_THAT(must("cat out.folded"), ::testing::HasSubstr("sh;"));
  EXPECT_THAT(must("ls"), ::testing::Not(::testing::HasSubstr("sonde-flame")));
}

TEST_F(FlameTest, ExportsSamplesAndWaitsAsSlicesOnTracks) {
  built = testing::RecordingBuilder({testing::timer_event(perfdata::sample_field::callchain)});
  add_map(built);
  built.exec(1, 7, "cc").exec(1, 9, "pool");
  for (const auto& [time, leaf] : {std::pair{10, in_scan}, {11, in_scan}, {12, in_shift}, {20, in_scan}})
    add_sample(built, {.pid = 7, .tid = 7, .time = time * millisecond}, {leaf, in_main}, millisecond, 0);
  add_a_wait();

  const nlohmann::json trace = nlohmann::json::parse(sonde("export --format chrome"));
  std::string slices, names;
  for (const nlohmann::json& event : trace["traceEvents"]) {
    const int tid = event["tid"];
    if (event["name"] == "thread_name") names += fmt::format("{} {};", tid, event["args"]["name"].get<std::string>());
    if (event["ph"] != "X") continue;
    slices += fmt::format("{} {} {}+{}\n", tid, event["name"].get<std::string>(), event["ts"].get<int>() / 1000,
                          event["dur"].get<int>() / 1000);
  }
  EXPECT_EQ(names, "7 cc;9 pool;");
  EXPECT_EQ(slices,
            "7 main 10+3\n7 scan 10+2\n7 operator<< 12+1\n7 main 20+1\n7 scan 20+1\n"
            "9 main 10990+10\n9 [waiting] 10990+10\n");
}

TEST_F(FlameTest, RunsPerfsFlameGraphScript) {
  sonde("script report flamegraph");
  EXPECT_THAT(must("cat flamegraph.html"), ::testing::HasSubstr("\"scan\""));
}

}  // namespace
}  // namespace sonde::features
