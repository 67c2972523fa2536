// `funclatency` on programs whose calls are known.
#include <nlohmann/json.hpp>

#include "support/recording_fixture.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class FunctionLatency : public RecordingFixture {
 protected:
  void SetUp() override {
    if (!may_add_uprobes() || !may_use_bpf()) GTEST_SKIP() << "needs the right to use uprobes and BPF";
    must(R"(c++ -O2 -g "$PROGRAMS/timed_calls.cpp" -o calls -pthread)");
  }

  // The program must end as it does alone.
  nlohmann::json functions(std::string_view arguments) const {
    EXPECT_EQ(must(fmt::format("sonde funclatency --json -o result {}", arguments)), "done\n");
    return nlohmann::json::parse(must("cat result")).at("functions");
  }
  static std::string counts(const nlohmann::json& function) {
    return fmt::format("{} {} {}", function["name"].get<std::string>(), function["calls"].dump(),
                       function["unfinished"].dump());
  }
};

TEST_F(FunctionLatency, SlowCallsHaveTheirCallersAndTheirCauses) {
  const nlohmann::json lookup = functions("--slower-than 90ms --record slow.data shop::lookup -- ./calls lookup").at(0);

  EXPECT_EQ(counts(lookup), "shop::lookup 200 0");
  EXPECT_THAT(lookup["p50_ns"].get<int>(), AllOf(::testing::Gt(45'000), ::testing::Lt(1'000'000)));
  EXPECT_GT(lookup["p99_ns"], 90'000'000);
  EXPECT_GT(lookup["bias_ns"], 0);
  std::map<std::string, nlohmann::json> by_caller;
  for (const nlohmann::json& call : lookup["slow_calls"]) by_caller[call["stack"].at(1)] = call;
  const nlohmann::json &blocked = by_caller["blocked_path"], &busy = by_caller["busy_path"];
  EXPECT_THAT(blocked["stack"].dump(), HasSubstr(R"(["shop::lookup","blocked_path","main")"));
  EXPECT_LT(blocked["running_ns"], 10'000'000);
  EXPECT_THAT(blocked["why"].at(0).dump(),
              AllOf(HasSubstr(R"("lock":"table_lock")"), ContainsRegex(R"("waker":"calls in [^"]*rebuild_table)")));
  EXPECT_GT(busy["running_ns"], 80'000'000);
  EXPECT_THAT(busy["why"].dump(), ContainsRegex(R"("state":"running","where":"[^"]*spin)"));
  EXPECT_THAT(must("sonde export -i slow.data --format folded"),
              AllOf(HasSubstr("blocked_path;shop::lookup"), HasSubstr("busy_path;shop::lookup"),
                    Not(HasSubstr("rebuild_table"))));

  EXPECT_THAT(must("sonde funclatency lookup -- ./calls lookup"),
              AllOf(HasSubstr("The slowest 1% (2 calls)"), HasSubstr("waiting for the lock table_lock"),
                    HasSubstr("blocked_path <- main")));
}

TEST_F(FunctionLatency, EveryWayOutIsCountedRightAndLeavesTheProgramUnharmed) {
  const nlohmann::json found = functions("leaves recurses 'ends_in_*' %shop:order usleep -- ./calls shapes");

  std::vector<std::string> all;
  for (const nlohmann::json& function : found) all.push_back(counts(function));
  EXPECT_THAT(all,
              ::testing::ElementsAre("leaves 100 60", "recurses 200 0", "ends_in_jump 10 0", "ends_in_library 10 0",
                                     "ends_in_unlock 10 0", "shop:order__start..order__done 10 0", "usleep 50 0"));
  EXPECT_LT(found[0]["p50_ns"], 500'000);
  EXPECT_GT(found[2]["p50_ns"], 2'900'000);
  EXPECT_GT(found[3]["p50_ns"], 4'900'000);
  EXPECT_GT(found[5]["p50_ns"], 1'900'000);
}

TEST_F(FunctionLatency, CountsAreExactAcrossThreadsAndForks) {
  EXPECT_EQ(counts(functions("small -- ./calls many").at(0)), "small 40000 0");
}

TEST_F(FunctionLatency, GoroutinesAreFollowedWhileTheirStacksGrow) {
  write("grow.go", R"(package main
import ("fmt"; "sync"; "time")
//go:noinline
func deep(n int) int { var room [100]int; room[n%100] = n; if n == 0 { return 0 }; return deep(n-1) + room[3] }
//go:noinline
func work() { deep(1000); time.Sleep(20 * time.Millisecond) }
func main() {
  var all sync.WaitGroup
  for i := 0; i < 30; i++ { all.Add(1); go func() { work(); all.Done() }() }
  all.Wait()
  fmt.Println("done")
})");
  must("GOCACHE=$PWD/cache go build -o grow grow.go");
  const nlohmann::json work = functions("main.work -- ./grow").at(0);
  EXPECT_EQ(counts(work), "main.work 30 0");
  EXPECT_GT(work["p50_ns"], 19'000'000);
}

TEST_F(FunctionLatency, ARunningProcessIsShownLiveAndKeepsNoProbeAfterAKill) {
  EXPECT_THAT(must(R"(./calls forever >/dev/null & program=$!; trap 'kill $program' EXIT
    until [ /proc/$program/exe -ef calls ]; do sleep 0.01; done
    sonde funclatency -I 100 small -p $program >live & timer=$!
    until grep -q '[0-9] [mu]s  small' live; do sleep 0.05; done
    probes() { grep -c "$PWD/calls" /sys/kernel/tracing/uprobe_events; }
    echo before: $(probes); kill -9 $timer
    for _ in {1..200}; do probes >/dev/null || break; sleep 0.05; done; echo after: $(probes))"),
              "before: 2\nafter: 0\n");
}

TEST_F(FunctionLatency, MistakesAreExplained) {
  EXPECT_THAT(run("sonde funclatency smal -- ./calls many").err, HasSubstr("small"));
  EXPECT_THAT(run("sonde funclatency small ./calls").err, HasSubstr("add '-- COMMAND'"));
  EXPECT_THAT(run("sonde funclatency --slower-than 5 small -- ./calls").err, HasSubstr("with its unit"));
  EXPECT_THAT(run("sonde funclatency small+1 -- ./calls").err, HasSubstr("the function's name alone"));
}

}  // namespace
}  // namespace sonde::testing
