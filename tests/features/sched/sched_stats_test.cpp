// `sched stats` on a modelled kernel, and `sched replay`.
#include "support/machines.h"
#include "support/traced_story.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// Each reading adds its number to one of a CPU's counters and to one of its domain's.
class CountingScheduler : public FakeKernel {
 public:
  explicit CountingScheduler(int version) : FakeKernel(machines::virtual_machine()), version_(version) {}

  kernel::SysResult<std::string> read_file(const std::string& path) override {
    if (path == "/proc/sys/kernel/sched_schedstats") return "1\n";
    if (path != "/proc/schedstat") return FakeKernel::read_file(path);
    ++readings_;
    std::string text = fmt::format("version {}\ntimestamp {}\n", version_, 100 * readings_);
    for (const uint32_t cpu : {0, 1}) {
      const uint32_t switches = UINT32_MAX - 50 + readings_ * 20 * (cpu + 1);  // It wraps.
      text += fmt::format("cpu{} 0 0 {} {} 0 0 0 0 0\ndomain0 {}00000000,00000003 {}", cpu, switches, 5 * readings_,
                          version_ == 17 ? "MC " : "", 7 * readings_);
      for (int counter = 1; counter < (version_ == 17 ? 45 : 36); ++counter) text += " 0";
      text += "\n";
    }
    return text;
  }

 private:
  int version_;
  uint32_t readings_ = 0;
};

TEST(SchedStats, AreTheSameLiveAndFromAFile) {
  const Sandbox box;
  for (const auto& [version, first] :
       {std::pair{15, "DOMAIN: 0 | DOMAIN_CPUS: 0-1\n"}, {17, "DOMAIN: MC | DOMAIN_CPUS: 0-1\n"}}) {
    CountingScheduler kernel(version);
    const std::string live = run_in_process(kernel, {"sched", "stats", "true"}).out, file = box.path("stats.data");
    EXPECT_THAT(squeezed_lines(live),
                AllOf(HasSubstr("(in jiffies) : 100\n"), HasSubstr("\nsched_count : 30\n"), HasSubstr(first),
                      HasSubstr("\nsched_count : 20\nsched_goidle : 5 ( 25.00% )\n"),
                      HasSubstr(version == 15 ? "-\nidle_lb_count : 7\n" : "-\nbusy_lb_count : 7\n")));
    EXPECT_EQ(run_in_process(kernel, {"sched", "stats", "record", "-o", file, "true"}).status, 0);
    EXPECT_EQ(run_in_process({"sched", "stats", "report", "-i", file}).out, live);
    EXPECT_THAT(squeezed_lines(run_in_process({"sched", "stats", "-C", "1", "diff", file, file}).out),
                AllOf(HasSubstr("\nsched_count : 40, 40 | 0.00% |\n"), Not(HasSubstr("CPU: 0"))));
  }
  CountingScheduler newer(99);
  EXPECT_THAT(run_in_process(newer, {"sched", "stats", "true"}).err, HasSubstr("version 99"));
}

// The clerk sleeps until the baker has run for 20 ms, and then runs for 30 itself.
TEST_F(TracedStory, IsReplayedInItsOrder) {
  const size_t change =
      story.define("sched", "sched_switch", "prev_comm,prev_pid,prev_prio,prev_state,next_comm,next_pid",
                   R"("%s", __print_flags(REC->prev_state, "|", { 1, "S" }))");
  const size_t wake = story.define("sched", "sched_waking", "comm,pid");
  box.write("kallsyms", story.map_kernel("start"));
  const auto in = [](int32_t tid, uint64_t time) {
    return perfdata::Origin{.pid = tid, .tid = tid, .time = at(time), .cpu = 0};
  };
  story.hit(change, in(6, 0), {"clerk", 6, 120, 1, "baker", 5});
  story.hit(wake, in(5, 20), {"clerk", 6});
  story.hit(change, in(5, 20), {"baker", 5, 120, 1, "clerk", 6});
  story.hit(change, in(6, 50), {"clerk", 6, 120, 1, "swapper", 0});
  story.write(box.path("story.data"));
  const std::string text = view("sched replay -r 2").out;
  EXPECT_THAT(squeezed_lines(text), HasSubstr("nr_run_events: 2\nnr_sleep_events: 3\nnr_wakeup_events: 1\n"));
  EXPECT_GE(std::stod(text.substr(text.find("#2  : ") + 6)), 49);
}

}  // namespace
}  // namespace sonde::testing
