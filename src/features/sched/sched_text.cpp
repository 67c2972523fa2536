#include "features/sched/sched_text.h"

#include <fmt/compile.h>

namespace sonde::features {
namespace {

double in_milliseconds(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e6; }

void print_summary_headings(Output& out, bool idle_only, bool by_state) {
  const std::string_view counts =
      "                                          (count)       (msec)     (msec)      (msec)";
  const auto print = [&](std::string_view title, std::string_view headings, std::string_view last_units) {
    out.print("\n{} summary\n{:>30}  parent{}\n{}      (msec)       {}\n", title, "comm", headings, counts, last_units);
  };
  if (idle_only) {
    print("Idle-time", "  sched-out    idle-time   min-idle    avg-idle    max-idle  stddev  migrations", "%");
  } else if (by_state) {
    print("Wait-time", "   sched-in     run-time      sleep      iowait     preempt       delay", "(msec)");
  } else {
    print("Runtime", "   sched-in     run-time    min-run     avg-run     max-run  stddev  migrations", "%");
  }
  out.line(std::string(117, '-'));
}

void print_summary_row(Output& out, const SchedTask& task, const StaySums& sums, bool by_state) {
  const auto ms = milliseconds_text;
  out.print("{:>30}   {:5}  {:9} {:>12} ", task_label(task), task.parent_tid, sums.count, ms(sums.run));
  if (by_state) {
    out.print("{:>10}  {:>10}  {:>10}  {:>10} \n", ms(sums.sleep), ms(sums.io_wait), ms(sums.preempted),
              ms(sums.delay));
  } else {
    out.print("{:>10}  {:>10}  {:>10}   {:5.2f}   {:5}\n", ms(sums.shortest), ms(sums.run / sums.count),
              ms(sums.longest), sums.relative_error(), sums.migrations);
  }
}

void print_idle_stacks(Output& out, const SchedHistory& history, const resolve::FrameTable& frames) {
  std::string_view title = "\nIdle stats by callchain:\n";
  for (size_t number = 0; number < history.cpus().size(); ++number) {
    const SchedHistory::Cpu& cpu = history.cpus()[number];
    std::map<std::string, SchedHistory::IdleSum> by_text;
    for (const auto& [stack, sum] : cpu.idle_by_stack) {
      if (stack.empty()) continue;
      SchedHistory::IdleSum& merged = by_text[switch_stack_text(stack, frames)];
      merged.time += sum.time;
      merged.count += sum.count;
    }
    if (by_text.empty()) continue;
    std::vector<std::pair<std::string, SchedHistory::IdleSum>> rows(by_text.begin(), by_text.end());
    std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second.time; });
    out.print("{}  CPU {:2}:{:>10}  msec\n", std::exchange(title, {}), number, milliseconds_text(cpu.idle.sums.run));
    out.print("  Idle time (msec)     Count  Callchains\n  {:-<16}  {:-<8}  {:-<50}\n", "", "", "");
    for (const auto& [text, sum] : rows)
      out.print("  {:>16}  {:8}  {}\n", milliseconds_text(sum.time), sum.count, text);
    out.line();
  }
}

}  // namespace

std::string seconds_text(uint64_t nanoseconds) {
  return fmt::format(FMT_COMPILE("{}.{:06}"), nanoseconds / 1'000'000'000, nanoseconds / 1000 % 1'000'000);
}

std::string milliseconds_text(uint64_t nanoseconds) {
  return fmt::format(FMT_COMPILE("{}.{:03}"), nanoseconds / 1'000'000, nanoseconds / 1000 % 1000);
}

std::string task_label(const SchedTask& task) {
  if (task.is_idle()) return task.name;
  if (task.pid == task.tid || task.pid == perfdata::no_task)
    return fmt::format(FMT_COMPILE("{}[{}]"), task.name, task.tid);
  return fmt::format(FMT_COMPILE("{}[{}/{}]"), task.name, task.tid, task.pid);
}

std::string switch_stack_text(std::span<const resolve::FrameId> stack, const resolve::FrameTable& frames) {
  std::string text;
  for (const resolve::FrameId frame : stack) {
    for (const resolve::Site& site : frames.sites(frame)) {
      const std::string_view name = site.function ? std::string_view(site.function->name()) : "[unknown]";
      if (name == "schedule" || name == "__schedule" || name == "preempt_schedule") continue;
      text.append(text.empty() ? "" : " <- ").append(name);
      if (site.function && site.function->is_inlined()) text += " (inlined)";
    }
  }
  return text;
}

void print_latencies(Output& out, std::span<const LatencyRow> rows, uint64_t broken_switches, uint64_t wakeups) {
  out.print("\n {0:-<139}\n  {1:<22}|   Runtime ms  |  Count   | {2:<16}| {3:<16}| {4:<26}| {5:<23}|\n {0:-<139}\n", "",
            "Task", "Avg delay ms", "Max delay ms", "Max delay start", "Max delay end");
  uint64_t runtime = 0, delays = 0;
  for (const LatencyRow& row : rows) {
    const std::string label =
        row.tasks > 1 ? fmt::format("{}:({}) ", row.name, row.tasks) : fmt::format("{}:{} ", row.name, row.tid);
    out.print(
        "  {:<22}|{:11.3f} ms |{:9} | avg:{:8.3f} ms | max:{:8.3f} ms | max start: {:>12} s | max end: {:>12} s\n",
        label, in_milliseconds(row.runtime), row.delays, in_milliseconds(row.mean_delay()),
        in_milliseconds(row.longest_delay), seconds_text(row.longest_start),
        seconds_text(row.longest_start + row.longest_delay));
    runtime += row.runtime;
    delays += row.delays;
  }
  out.print(" {0:-<113}\n  {1:<22}|{2:11.3f} ms |{3:9} |\n {0:-<51}\n", "", "TOTAL:", in_milliseconds(runtime), delays);
  if (broken_switches > 0 && wakeups > 0) {
    out.print("  INFO: {:.3f}% context switch bugs ({} out of {})\n",
              100.0 * static_cast<double>(broken_switches) / static_cast<double>(wakeups), broken_switches, wakeups);
  }
  out.line();
}

void print_history_summary(Output& out, const SchedHistory& history, const SchedReader& reader,
                           const resolve::FrameTable& frames, bool by_state) {
  const std::deque<SchedTask>& tasks = reader.tasks();
  const bool idle_only = history.filter().idle_only;
  print_summary_headings(out, idle_only, by_state);
  std::vector<const SchedTask*> shown;
  for (size_t i = 0; i < history.tasks().size(); ++i) {
    if (history.tasks()[i].sums.count > 0) shown.push_back(&tasks[i]);
  }
  std::ranges::stable_sort(shown, {}, &SchedTask::tid);
  uint64_t switches = 0, run = 0;
  for (const SchedTask* task : shown) {
    const StaySums& sums = history.tasks()[task->index].sums;
    print_summary_row(out, *task, sums, by_state && !idle_only);
    switches += sums.count;
    run += sums.run;
  }
  if (shown.empty()) out.line("<no still running tasks>");

  // A filter on tasks leaves the idle ones out, and with them the machine's totals.
  if (!history.filter().pids.empty() || !history.filter().tids.empty()) return;
  const bool knows_idle_time = !reader.follows_chosen_tasks();
  if (knows_idle_time) out.line("\nIdle stats:");
  const uint64_t elapsed = history.elapsed();
  for (uint32_t cpu = 0; cpu < history.cpus().size(); ++cpu) {
    if (!knows_idle_time || !history.filter().has_cpu(cpu)) continue;
    const StaySums& idle = history.cpus()[cpu].idle.sums;
    switches += idle.count;
    if (history.cpus()[cpu].last_switch == 0) {
      out.print("    CPU {:2} did not switch tasks\n", cpu);
      continue;
    }
    out.print("    CPU {:2} idle for {:>10}  msec  ({:6.2f}%)\n", cpu, milliseconds_text(idle.run),
              elapsed ? 100.0 * static_cast<double>(idle.run) / static_cast<double>(elapsed) : 0);
  }
  print_idle_stacks(out, history, frames);
  out.print("\n    Total number of unique tasks: {}\nTotal number of context switches: {}\n", shown.size(), switches);
  out.print("           Total run time (msec): {:>6} \n    Total scheduling time (msec): {:>6}  (x {})\n",
            milliseconds_text(run), milliseconds_text(elapsed), history.cpus().size());
}

}  // namespace sonde::features
