// `sched` and `lock` on made-up stories whose figures can be worked out by hand.
#include <gmock/gmock.h>

#include "support/traced_story.h"

namespace sonde::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

// On CPU 0 the baker runs from 0 to 10 and sleeps; is woken at 20 and moved at 21; runs on CPU 1 from 24 to 30, is
// preempted by the clerk until 32, and exits at 40. Its id is then given to a second clerk.
TEST_F(TracedStory, ShowsTheSchedulersWork) {
  const size_t change =
      story.define("sched", "sched_switch", "prev_comm,prev_pid,prev_prio,prev_state,next_comm,next_pid",
                   R"("%s", __print_flags(REC->prev_state, "|", { 1, "S" }, { 0x10, "X" }))");
  const size_t waking = story.define("sched", "sched_waking", "comm,pid", R"("woke %s", REC->comm)");
  const size_t move = story.define("sched", "sched_migrate_task", "comm,pid,orig_cpu,dest_cpu");
  const size_t ran = story.define("sched", "sched_stat_runtime", "comm,pid,runtime");
  story.features.set_cpu_count({2, 2});
  box.write("kallsyms", story.map_kernel("__schedule,do_nanosleep,nap"));
  story.exec(1, 7, "baker");
  story.hit(change, {0, 0, at(0), 0, 0, 0}, {"swapper/0", 0, 120, 0, "baker", 7});
  story.hit(change, {8, 8, at(5), 0, 0, 1}, {"clerk", 8, 100, 1, "swapper/1", 0});
  story.hit(ran, {7, 7, at(9), 0, 0, 0}, {"baker", 7, 10'000'000});
  story.hit(change, {7, 7, at(10), 0, 0, 0}, {"baker", 7, 120, 1, "swapper/0", 0},
            {in_function(0), in_function(1), in_function(2)});
  story.hit(waking, {0, 0, at(20), 0, 0, 0}, {"baker", 7});
  story.hit(move, {0, 0, at(21), 0, 0, 0}, {"baker", 7, 0, 1});
  story.hit(change, {0, 0, at(24), 0, 0, 1}, {"swapper/1", 0, 120, 0, "baker", 7});
  story.hit(waking, {7, 7, at(29), 0, 0, 1}, {"clerk", 8});
  story.hit(change, {7, 7, at(30), 0, 0, 1}, {"baker", 7, 120, 0x100, "clerk", 8});
  story.hit(change, {8, 8, at(32), 0, 0, 1}, {"clerk", 8, 100, 1, "baker", 7});
  story.hit(change, {7, -1, at(40), 0, 0, 1}, {"baker", 7, 120, 0x10, "swapper/1", 0});
  story.fork(at(41), 8, 7);
  story.hit(waking, {8, 8, at(42), 0, 0, 1}, {"clerk", 7});
  story.hit(change, {0, 0, at(50), 0, 0, 0}, {"swapper/0", 0, 120, 0, "clerk", 7});

  expect_all({
      {"sched latency",
       "\nbaker:7 | 10.000 ms | 3 | avg: 2.000 ms | max: 4.000 ms | max start: 1.020000 s | max end: 1.024000 s\n",
       "INFO"},
      {"sched latency", "-\nclerk:(2) | 0.000 ms | 2 | avg: 4.500 ms | max: 8.000 ms", "swapper"},
      {"sched -f lat -p -s runtime", "-\nbaker:7 ", "(2)"},
      {"sched -i map latency", "\nbaker:7 | 10.000 ms"},  // A file may be named like a subcommand.
      {"sched latency -C 1", "\nbaker:7 | 0.000 ms | 2 | avg: 3.000 ms"},
      {"sched latency -s size", "'size' is not a key"},
      {"sched timehist", "\n1.010000 [0000] baker[7] 0.000 0.000 10.000 do_nanosleep <- nap\n", "awakened"},
      {"sched timehist --max-stack 0", "10.000 do_nanosleep\n"},
      {"sched timehist --no-call-graph", "\n1.040000 [0001] baker[7] 2.000 2.000 8.000\n", "nap"},
      {"sched timehist -nPV --state --show-prio",
       "\n1.030000 [0001] s baker[7] 120 14.000 4.000 6.000 1.000 R next: clerk[8]\n"},
      {"sched timehist -wM",
       "[0000] swapper awakened: baker[7]\n1.021000 [0000] swapper migrated: baker[7] cpu 0 => 1\n"},
      {"sched timehist -s", "\nbaker[7] -1 3 24.000 6.000 8.000 10.000 14.43 1\n", "wait time"},
      {"sched timehist -S", "\nCPU 0 idle for 40.000 msec ( 80.00%)\nCPU 1 idle for 19.000 msec ( 38.00%)\n"},
      {"sched timehist -s --state", "\nbaker[7] -1 3 24.000 14.000 0.000 2.000 6.000\n"},
      {"sched timehist -Is", "\n40.000 1 do_nanosleep <- nap\n"},
      {"sched timehist -p 8", "clerk[8] 25.000 1.000 2.000\n", "baker"},
      {"sched timehist -t 7", "baker", "clerk"},
      {"sched timehist -C 0", "[0000]", "[0001]"},
      {"sched timehist --prio 99-100", "clerk", "baker"},
      {"sched timehist --time 1.026,1.028", "-\n1.028000 [0001] baker[7] 16.000 6.000 2.000\n", "clerk"},
      {"sched map", "\n*A0 1.000000 secs A0 => baker:7\nA0 *. 1.005000 secs . => swapper:0\n"},
      {"sched map --compact", "baker:7 (CPU 0)\n"},
      {"sched map --cpus 0", "\n*C0 . 1.050000 secs C0 => clerk:7\n", "1.024000"},
      {"sched map --task-name ler --fuzzy-name", ". *A0 1.030000 secs A0 => clerk:8\n. *- 1.032000 secs\n", "baker"},
      {"sched script", "sched:sched_waking: woke baker\n"},
      {"lock contention", "record with 'sonde lock record'"},
  });
}

class SchedulerStory : public TracedStory {
 protected:
  SchedulerStory() { box.write("kallsyms", ""); }

  const size_t change =
      story.define("sched", "sched_switch", "prev_comm,prev_pid,prev_prio,prev_state,next_comm,next_pid",
                   R"("%s", __print_flags(REC->prev_state, "|", { 1, "S" }))");
  const size_t waking = story.define("sched", "sched_waking", "comm,pid");
  const size_t ran = story.define("sched", "sched_stat_runtime", "comm,pid,runtime");
};

// Only the baker is recorded, so it is never seen to be switched in. It runs from 100 to 103, and from 500 to 505.
TEST_F(SchedulerStory, WorksOutWhenAChosenTaskCameBack) {
  story.exec(1, 7, "baker");
  story.hit(change, {7, 7, at(0), 0, 0, 0}, {"baker", 7, 120, 1, "swapper/0", 0});
  story.hit(waking, {0, 0, at(98), 0, 0, 0}, {"baker", 7});
  story.hit(ran, {7, 7, at(103), 0, 0, 0}, {"baker", 7, 3'000'000});
  story.hit(change, {7, 7, at(103), 0, 0, 0}, {"baker", 7, 120, 1, "stranger", 9});
  story.hit(ran, {7, 7, at(504), 0, 0, 1}, {"baker", 7, 4'000'000});
  story.hit(ran, {7, 7, at(505), 0, 0, 1}, {"baker", 7, 1'000'000});
  story.hit(change, {7, 7, at(505), 0, 0, 1}, {"baker", 7, 120, 1, "swapper/1", 0});
  expect_all({{"sched timehist", "baker[7] 100.000 2.000 3.000\n1.505000 [0001] baker[7] 397.000 0.000 5.000\n"},
              {"sched timehist -s", "Total run time (msec): 8.000", "idle for"},
              {"sched latency", "\nbaker:7 | 8.000 ms | 1 | avg: 2.000 ms", "stranger"}});
}

TEST_F(SchedulerStory, MeasuresNothingAcrossALoss) {
  story.exec(1, 7, "baker").exec(1, 8, "clerk");
  story.hit(change, {8, 8, at(0), 0, 0, 0}, {"clerk", 8, 120, 0, "baker", 7});
  story.add(perfdata::LostRecord{.count = 50}, {7, 7, at(900), 0, 0, 0});
  story.hit(change, {7, 7, at(901), 0, 0, 0}, {"baker", 7, 120, 1, "clerk", 8});
  story.hit(change, {8, 8, at(903), 0, 0, 0}, {"clerk", 8, 120, 1, "swapper/0", 0});
  expect_all({{"sched timehist", "baker[7] 0.000 0.000 0.000\n1.903000 [0000] clerk[8] 0.000 0.000 2.000\n"},
              {"sched latency", "TOTAL", "901.000"}});
}

// The machine knows the baker as 5007, and its own 7 is a task outside the namespace.
TEST_F(SchedulerStory, GivesTasksTheIdsOfTheRecordersNamespace) {
  story.exec(1, 7, "baker");
  story.hit(change, {0, 0, at(0), 0, 0, 0}, {"swapper/0", 0, 120, 0, "baker", 5007});
  story.hit(change, {7, 7, at(10), 0, 0, 0}, {"baker", 5007, 120, 0, "daemon", 7});
  story.hit(change, {0, 0, at(14), 0, 0, 0}, {"daemon", 7, 120, 1, "baker", 5007});
  story.hit(change, {7, -1, at(15), 0, 0, 0}, {"baker", 5007, 120, 1, "swapper/0", 0});
  expect_all({{"sched timehist -s", "\ndaemon[-7] -1 1 4.000 4.000 4.000 4.000 0.00 0\nbaker[7] -1 2 11.000", "5007"},
              {"sched timehist -n -p 7", "next: daemon[-7]", "5007"},
              {"sched latency", "\nbaker:7 | 0.000 ms | 2 | avg: 2.000 ms", "5007"},
              {"sched map", "1.000000 secs A0 => baker:7\n", "5007"}});
}

TEST_F(TracedStory, ShowsWaitsForLocks) {
  const size_t begin = story.define("lock", "contention_begin", "lock_addr,flags", R"("flags=%d", REC->flags)");
  const size_t end = story.define("lock", "contention_end", "lock_addr,ret");
  box.write("kallsyms", story.map_kernel("__lock_text_start,slow_path,__lock_text_end,take,outer,entry,top,big_lock"));
  story.exec(1, 7, "baker").exec(1, 8, "clerk");
  constexpr int64_t spin = 1, reader = 2, mutex = 32, heap_lock = 0xabc0;
  const auto big_lock = static_cast<int64_t>(in_function(7));
  const std::vector<uint64_t> deep{in_function(1), in_function(3), in_function(4), in_function(5), in_function(6)};
  const auto wait = [&](int32_t tid, uint32_t cpu, int64_t lock, int64_t flags, uint64_t from, uint64_t to,
                        const std::vector<uint64_t>& stack) {
    story.hit(begin, {tid, tid, at(from), 0, 0, cpu}, {lock, flags}, stack);
    if (to) story.hit(end, {tid, tid, at(to), 0, 0, cpu}, {lock, 0}, stack);
  };
  story.hit(end, {7, 7, at(0), 0, 0, 0}, {big_lock, 0});  // It began before the recording.
  wait(7, 0, big_lock, mutex | spin, 1, 0, deep);
  wait(7, 0, big_lock, mutex, 2, 9, deep);
  story.hit(story.define("sched", "sched_waking", "pid"), {8, 8, at(8), 0, 0, 1}, {7});
  wait(8, 1, big_lock, mutex, 3, 5, deep);
  wait(8, 1, heap_lock, reader, 10, 2010, {in_function(1), in_function(4)});
  wait(0, 0, heap_lock, spin, 3000, 3002, {in_function(5)});
  wait(0, 1, heap_lock, spin, 3001, 3004, {in_function(5)});

  expect_all({
      {"lock contention --stack-skip 4", "\n2 10.00 ms 8.00 ms 5.00 ms mutex top+0x10\n"},
      {"lock contention",
       "\n1 2.00 s 2.00 s 2.00 s rwsem:R outer+0x10\n2 10.00 ms 8.00 ms 5.00 ms mutex take+0x10\n"
       "2 5.00 ms 3.00 ms 2.50 ms spinlock entry+0x10\n"},
      {"lock contention --max-stack 1", "Unknown", "take"},
      {"lock con -t -E 1", "pid comm\n\n2 2.00 s 2.00 s 1.00 s 8 clerk\n", "baker"},
      {"lock con -l -Y Mutex", "ffffffff81000710 big_lock (mutex)\n", "abc0"},
      {"lock con -l -L 0xabc0", "\n3 2.00 s", "big_lock"},
      {"lock con -t -L big_lock -C 0", "baker", "clerk"},
      {"lock con -t -S take -p 8", "\n1 2.00 ms", "baker"},
      {"lock con -t --tid 7 -x ;", "\n1; 8000000; 8000000; 8000000; 7; baker\n", "clerk"},
      {"lock con -v -x :", ": rwsem.R: outer+0x10: outer+0x10\n"},
      {"lock con -t -k wait_min -F wait_min -q", "\n8.00 ms 7 baker\n2.00 ms 8 clerk\n", "comm"},
      {"lock con -o -Y mutex", "\n1 8.00 ms 8.00 ms 8.00 ms 8 clerk\n1 2.00 ms 2.00 ms 2.00 ms -1 Unknown\n", "baker"},
      {"lock con -Y futex", "'futex' is not a type of lock"},
      {"lock con -t -l", "exclude each other"},
      {"lock script", "lock:contention_begin: flags=33"},
      {"sched latency", "cannot follow the scheduler"},
  });
  EXPECT_EQ(view("lock con -t --output " + box.path("table")).err, "");
  EXPECT_THAT(box.must("cat table"), HasSubstr("clerk"));
}

}  // namespace
}  // namespace sonde::testing
