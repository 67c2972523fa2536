// The commands that follow the kernel's own work.
#include "features/ftrace/traced_calls.h"
#include "features/ftrace/tracer.h"
#include "support/traced_story.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

TEST_F(TracedStory, ShowsWhoAllocatesTheKernelsMemory) {
  const size_t allocate = story.define("kmem", "kmalloc", "call_site,ptr,bytes_req,bytes_alloc");
  const size_t release = story.define("kmem", "kfree", "ptr");
  const size_t page =
      story.define("kmem", "mm_page_alloc", "pfn,order,gfp_flags,migratetype",
                   R"("%s", __print_flags(REC->gfp_flags, "|", { 3, "GFP_KERNEL" }, { 8u, "__GFP_ZERO" }))");
  const size_t page_free = story.define("kmem", "mm_page_free", "pfn,order");
  box.write("kallsyms", story.map_kernel("__alloc_pages,open_file,read_ahead,end"));
  const auto site = [](uint64_t function) { return static_cast<int64_t>(in_function(function)); };
  const auto on = [](uint32_t cpu, uint64_t time) {
    return perfdata::Origin{.pid = 5, .tid = 5, .time = at(time), .cpu = cpu};
  };
  story.hit(allocate, on(0, 1), {site(1), 0x1000, 48, 64});
  story.hit(allocate, on(0, 2), {site(1), 0x2000, 48, 64});
  story.hit(allocate, on(0, 3), {site(2), 0x3000, 256, 256});
  story.hit(release, on(1, 4), {0x1000});
  story.hit(release, on(1, 5), {0x1000});
  story.hit(page, on(0, 6), {70, 1, 11, 1}, {in_function(0), in_function(2)});
  story.hit(page, on(0, 7), {80, 1, 11, 1}, {in_function(0), in_function(2)});
  story.hit(page_free, on(0, 8), {70, 1});
  expect_all({
      {"kmem stat --caller",
       "\nopen_file+10 | 128/64 | 96/48 | 2 | 1 | 25.000%\nread_ahead+10 | 256/256 | 256/256 | 1 | 0 |"},
      {"kmem --caller -s bytes -l 1 stat", "read_ahead+10", "open_file"},
      {"kmem stat",
       "Total bytes freed: 64\nNet total bytes allocated: 320\nTotal bytes wasted on internal fragmentation: 32\n"},
      {"kmem stat --alloc --time 1.0025,", "0x3000", "0x2000"},
      {"kmem stat --page --caller", "\n16 | 2 | 1 | Movable | KERNEL|ZERO | read_ahead+10\n"},
      {"kmem stat --page --alloc --live", "\n80 | 8 | 1 | 1 | Movable", "\n70 |"},
      {"kwork report", "record with 'sonde kwork record'"},
  });
}

// The worker has CPU 0 from 0 to 20. A softirq, raised at 1, runs from 4 to 10, and a hard one from 5 to 7 inside it.
TEST_F(TracedStory, ShowsInterruptsAndWorkItems) {
  const std::string_view vectors = R"("%s", __print_symbolic(REC->vec, { 1, "TIMER" }))";
  const size_t raise = story.define("irq", "softirq_raise", "vec", vectors);
  const size_t enter = story.define("irq", "softirq_entry", "vec", vectors);
  const size_t leave = story.define("irq", "softirq_exit", "vec", vectors);
  const size_t hard = story.define("irq", "irq_handler_entry", "irq,name");
  const size_t hard_end = story.define("irq", "irq_handler_exit", "irq");
  const size_t start = story.define("workqueue", "workqueue_execute_start", "work,function");
  const size_t end = story.define("workqueue", "workqueue_execute_end", "work");
  const size_t change = story.define("sched", "sched_switch", "prev_comm,prev_pid,prev_state,next_comm,next_pid");
  box.write("kallsyms", story.map_kernel("start,flush_cache,end"));
  const auto when = [](uint64_t time) { return perfdata::Origin{.pid = 5, .tid = 5, .time = at(time), .cpu = 0}; };
  story.hit(change, when(0), {"swapper", 0, 0, "<worker>", 5});
  story.hit(raise, when(1), {1});
  story.hit(enter, when(4), {1});
  story.hit(hard, when(5), {9, 'e' | 't' << 8 | 'h' << 16});
  story.hit(hard_end, when(7), {9});
  story.hit(leave, when(10), {1});
  story.hit(start, when(11), {0x500, static_cast<int64_t>(in_function(1))});
  story.hit(end, when(14), {0x500});
  story.hit(change, when(20), {"<worker>", 5, 1, "swapper", 0});
  story.hit(change, when(40), {"swapper", 0, 0, "<worker>", 5});
  expect_all({
      {"kwork report",
       "\n(s)TIMER:1 | 0000 | 6.000 ms | 1 | 6.000 ms | 1.004000 s | 1.010000 s |\n(w)flush_cache | 0000 | 3.000 ms"},
      {"kwork -k irq report", "\neth:9 | 0000 | 2.000 ms", "TIMER"},
      {"kwork latency", "\n(s)TIMER:1 | 0000 | 3.000 ms | 1 |", "eth"},
      {"kwork timehist -n TIMER", "\n1.004000 1.010000 [0000] (s)TIMER:1 6.000 3.000\n", "flush_cache"},
      {"kwork top", "50.00% id, 5.00% hi, 10.00% si"},
      {"kwork top", "\n5 35.00 14.000 ms <worker>\n"},
      {"timechart -o -", R"(x="170.00" y="70.0" width="500.00" height="16.0"><title>running, 20)", "<worker>"},
      {"timechart -o -", "&#60;worker&#62; (5)"},
      {"timechart -P -o -", ">CPU 0<", ">&#60;worker"},
  });
}

TEST_F(TracedStory, CountsTheUsesOfEachLock) {
  const size_t contended = story.define("lock", "lock_contended", "lockdep_addr,name");
  const size_t acquired = story.define("lock", "lock_acquired", "lockdep_addr,name");
  box.write("kallsyms", story.map_kernel("start"));
  story.exec(1, 5, "baker");
  const auto when = [](uint64_t time) { return perfdata::Origin{.pid = 5, .tid = 5, .time = at(time)}; };
  constexpr int64_t name = 'r' | 'q' << 8;
  story.hit(acquired, when(1), {0x100, name});
  story.hit(contended, when(2), {0x100, name});
  story.hit(acquired, when(5), {0x100, name});
  story.hit(acquired, when(6), {0x200, name});
  expect_all({
      {"lock report", "\nrq 2 1 3.00 ms 3.00 ms 3.00 ms 3.00 ms\nrq 1 0 0 ns 0 ns 0 ns 0 ns\n"},
      {"lock report -c -F acquired", "\nrq 3\n"},
      {"lock report -t -F contended,wait_total", "\nbaker 1 3.00 ms\n"},
      {"lock info", "\n5: baker\n"},
      {"lock info -m", "\n0x200: rq\n", "baker"},
  });
}

TEST_F(TracedStory, SplitsWaitsForLocksByCgroup) {
  const size_t begin = story.define("lock", "contention_begin", "lock_addr,flags");
  const size_t end = story.define("lock", "contention_end", "lock_addr");
  for (perfdata::Event& event : story.events) event.attr.sample_type |= perfdata::sample_field::cgroup;
  box.write("kallsyms", story.map_kernel("start"));
  story.add(perfdata::CgroupRecord{7, "/web"}, {}).add(perfdata::CgroupRecord{8, "/db"}, {});
  for (const int id : {7, 8}) {
    story.cgroup = id;
    story.hit(begin, {.pid = id, .tid = id, .time = at(0)}, {0x100, 1});
    story.hit(end, {.pid = id, .tid = id, .time = at(id)}, {0x100});
  }
  expect_all({
      {"lock contention --lock-cgroup -F wait_total", "\n8.00 ms /db\n7.00 ms /web\n"},
      {"lock contention --lock-cgroup -G web -x ,", ", /web\n", "/db"},
  });
}

TEST_F(TracedStory, TimesTheExitsOfGuests) {
  const size_t leave =
      story.define("kvm", "kvm_exit", "exit_reason,isa",
                   R"("%s", (REC->isa == 1) ? __print_symbolic(REC->exit_reason & 0xffff, { 12, "HLT" }, )"
                   R"({ 30, "IO" }) : __print_symbolic(REC->exit_reason, { 12, "read_cr12" }))");
  const size_t enter = story.define("kvm", "kvm_entry", "vcpu_id");
  const size_t port = story.define("kvm", "kvm_pio", "rw,port");
  const size_t memory = story.define("kvm", "kvm_mmio", "type,gpa");
  const auto on = [](int32_t tid, uint64_t time) { return perfdata::Origin{.pid = 5, .tid = tid, .time = at(time)}; };
  story.hit(leave, on(6, 0), {12, 1});
  story.hit(leave, on(7, 1), {0x80000000 | 30, 1});
  story.hit(port, on(7, 2), {1, 0x3f8});
  story.hit(enter, on(7, 3), {1});
  story.hit(enter, on(6, 6), {0});
  story.hit(leave, on(6, 7), {12, 2});
  story.hit(memory, on(6, 8), {1, 0xfee0});
  story.hit(enter, on(6, 9), {0});
  expect_all({
      {"kvm stat report -k time", "\nHLT 1 33.33% 6000000 60.00% 6000000 6000000 6000000\nIO 1 33.33% 2000000"},
      {"kvm stat report --vcpu 0", "\nread_cr12 1 50.00% 2000000", "\nIO"},
      {"kvm stat report --event ioport", "\n0x3f8:POUT 1 100.00% 1000000"},
      {"kvm stat report --event mmio", "\n0xfee0:R 1 100.00% 1000000"},
  });
}

TEST(Guests, HaveTheirOwnKernelSymbols) {
  const Sandbox box;
  RecordingBuilder built;
  for (const auto& [pid, address] :
       {std::pair{5, 0xffffffff81000110}, {6, 0xffffffff81000110}, {6, 0xffffffffc0000010}}) {
    perfdata::Sample sample;
    sample.pid = sample.tid = pid;
    sample.misc = static_cast<uint16_t>(perfdata::CpuMode::guest_kernel);
    sample.ip = address;
    sample.period = 1;
    built.add(sample);
  }
  built.write(box.path("perf.data.guest"));
  box.write("all",
            "ffffffff81000000 T _stext\nffffffff81000100 T spin\nffffffff81000200 T _etext\n"
            "ffffffffc0000000 t write_block\t[ext4]\nffffffffc0000100 t last\t[ext4]\n");
  box.write("guests/5/proc/kallsyms",
            "ffffffff81000000 T _stext\nffffffff81000100 T idle\nffffffff81000200 T _etext\n");
  const auto report = [&](std::string_view options) {
    return squeezed_lines(box.must(fmt::format("sonde kvm {} report --stdio -q -F sample,dso,sym", options)));
  };
  EXPECT_THAT(report("--guestkallsyms all"),
              HasSubstr("\n2 [guest.kernel.kallsyms] [g] spin\n1 [guest.kernel.kallsyms] [g] write_block\n"));
  EXPECT_THAT(report("--guestmount guests"),
              AllOf(HasSubstr("\n1 [guest.kernel.kallsyms.5] [g] idle\n"), Not(HasSubstr("spin"))));
  EXPECT_THAT(box.run("sonde kvm report --stdio").err, HasSubstr("--guestkallsyms"));
  EXPECT_THAT(box.run("sonde kvm --host report --stdio").err, HasSubstr("perf.data.kvm"));
}

TEST(FunctionTracer, SumsTheCallsOfItsText) {
  features::CallProfile profile;
  features::CallHistogram histogram = *features::CallHistogram::make({.hides_empty = true});
  for (const char* line :
       {" 1)               |  vfs_read() {", " 1)   0.500 us    |    kfree();", " 0)   1.500 us    |    kfree();",
        " 1) * 10012.3 us  |  } /* vfs_read */", " ------------------", " 1)   2.000 us    |  }"}) {
    if (const auto call = features::parse_traced_call(line)) {
      profile.add(*call);
      histogram.add(call->nanoseconds);
    }
  }
  Output out;
  profile.print(out, features::CallProfile::Order::total);
  histogram.print(out);
  EXPECT_THAT(squeezed_lines(out.text()),
              AllOf(HasSubstr("\n10012.300 10012.300 10012.300 1 vfs_read\n2.000 1.000 1.500 2 kfree\n#"),
                    HasSubstr("\n0 - 1 us | 1 |"), HasSubstr("\n8 - 16 ms | 1 |"), HasSubstr("count: 3\n")));
  EXPECT_EQ(features::parse_lost_calls("CPU:1 [LOST 52 EVENTS]"), 52U);
  EXPECT_EQ(features::tracer_cpu_mask(std::array{0, 1, 32}), "1,00000003");
}

}  // namespace
}  // namespace sonde::testing
