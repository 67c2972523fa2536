#include "features/kwork/cpu_usage.h"

#include <ranges>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::features {
namespace {

double usage_percent(uint64_t part, uint64_t whole) {
  return whole ? 100 * static_cast<double>(part) / static_cast<double>(whole) : 0;
}

}  // namespace

bool CpuUsage::listen(profile::TracepointPass& pass) {
  return pass.on("sched:sched_switch", "prev_pid,prev_comm,next_pid", std::bind_front(&CpuUsage::change, this));
}

void CpuUsage::add_interrupt(const WorkRun& run) {
  Cpu& cpu = cpus_[run.work.cpu];
  if (run.work.kind == WorkKind::irq) {
    cpu.hard += run.end - run.start;
    cpu.recent_hard.push_back({run.start, run.end});
    return;
  }
  uint64_t own = run.end - run.start;
  for (const perfdata::TimeSpan& hard : cpu.recent_hard) {
    if (hard.first >= run.start) own -= std::min(own, hard.last - hard.first);
  }
  cpu.recent_hard.clear();
  cpu.soft += own;
}

void CpuUsage::change(const profile::TracepointHit& hit) {
  Cpu& cpu = cpus_[hit.sample.cpu];
  if (const int32_t tid = hit.int32(0); cpu.tid == tid) {
    const uint64_t length = hit.sample.time - std::min(cpu.since, hit.sample.time);
    const uint64_t own = length - std::min(length, cpu.hard + cpu.soft);
    runtimes_[{tid, hit.sample.cpu}] += own;
    names_[tid] = hit.text(1);
    cpu.total += length;
    cpu.idle += tid == 0 ? own : 0;
    cpu.all_hard += cpu.hard;
    cpu.all_soft += cpu.soft;
  }
  cpu.tid = hit.int32(2);
  cpu.since = hit.sample.time;
  cpu.hard = cpu.soft = 0;
  cpu.recent_hard.clear();
}

std::vector<CpuUsage::Row> CpuUsage::rows() const {
  std::vector<Row> found;
  for (const auto& [place, runtime] : runtimes_) {
    const auto [tid, cpu] = place;
    if (tid == 0 || found.empty() || found.back().tid != tid)
      found.push_back({tid, tid == 0 ? fmt::format("swapper/{}", cpu) : printable(names_.at(tid))});
    found.back().runtime += runtime;
    found.back().percent += usage_percent(runtime, cpus_.at(cpu).total);
  }
  return found;
}

void CpuUsage::print(Output& out, std::span<const Key> order, std::string_view name) const {
  constexpr size_t bar_width = 30;
  Cpu all;
  for (const auto& [number, cpu] : cpus_) {
    for (uint64_t Cpu::* sum : {&Cpu::total, &Cpu::idle, &Cpu::all_hard, &Cpu::all_soft}) all.*sum += cpu.*sum;
  }
  out.print("\nTotal  : {:10.3f} ms, {} cpus\n%Cpu(s): {:6.2f}% id, {:6.2f}% hi, {:6.2f}% si\n",
            static_cast<double>(all.total) / 1e6, cpus_.size(), usage_percent(all.idle, all.total),
            usage_percent(all.all_hard, all.total), usage_percent(all.all_soft, all.total));
  for (const auto& [number, cpu] : cpus_) {
    const double load =
        usage_percent(cpu.total - std::min(cpu.total, cpu.idle + cpu.all_hard + cpu.all_soft), cpu.total);
    out.print("%Cpu{:<4}[{:<{}} {:6.2f}%]\n", number, std::string(static_cast<size_t>(load * bar_width / 100), '|'),
              bar_width, load);
  }

  std::vector<Row> shown = rows();
  for (const Key key : order | std::views::reverse) {
    std::ranges::stable_sort(shown, std::greater(), [key](const Row& row) {
      return key == Key::rate      ? row.percent
             : key == Key::runtime ? static_cast<double>(row.runtime)
                                   : -static_cast<double>(row.tid);
    });
  }
  out.print("\n  {:>7}  {:>6}  {:>16}  {:<16}\n  {:-<52}\n", "PID", "%CPU", "RUNTIME", "COMMAND", "");
  for (const Row& row : shown) {
    if (!name.empty() && row.name != name) continue;
    out.print("  {:7}  {:6.2f}  {:13.3f} ms  {:<16}\n", row.tid, row.percent, static_cast<double>(row.runtime) / 1e6,
              row.name);
  }
  out.line();
}

}  // namespace sonde::features
