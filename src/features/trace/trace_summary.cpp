// The tables of `trace -s`: perf's, with percentiles and a total.
#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"
#include "features/trace/trace_lines.h"

namespace sonde::features {
namespace {

uint64_t error_count(const SyscallTotal& total) {
  uint64_t errors = 0;
  for (const auto& [error, count] : total.errors) errors += count;
  return errors;
}

void print_total_row(Output& out, std::string_view name, const SyscallTotal& total) {
  const uint64_t errors = error_count(total);
  const auto milliseconds = [](auto nanoseconds) { return static_cast<double>(nanoseconds) / 1e6; };
  out.print("   {:<15} {:8} {:6} {:9.3f} {:9.3f} {:9.3f} {:9.3f} {:9.3f} {:9.3f} {:9.2f}%\n", name, total.calls, errors,
            milliseconds(total.total), milliseconds(total.least), milliseconds(total.mean()), milliseconds(total.most),
            milliseconds(total.percentile(50)), milliseconds(total.percentile(99)), 100 * total.relative_error());
}

void print_call_totals(Output& out, const ThreadTotals& thread, const SummaryStyle& style) {
  out.write(
      "\n   syscall            calls  errors  total       min       avg       max       p50       p99       stddev\n"
      "                                     (msec)    (msec)    (msec)    (msec)    (msec)    (msec)        (%)\n"
      "   --------------- --------  ------ -------- --------- --------- --------- --------- ---------     ------\n");
  std::vector<std::pair<ThreadTotals::Call, SyscallTotal>> rows(thread.by_call.begin(), thread.by_call.end());
  std::ranges::sort(rows, {}, [](const auto& row) { return std::pair(~row.second.total, row.first); });
  SyscallTotal all;
  for (size_t count = 1; const auto& [call, total] : rows) {
    all.add(total);
    if (style.max_calls != 0 && count++ > style.max_calls) continue;
    print_total_row(out, call.second->name_or_number(call.first), total);
    if (!style.counts_errnos) continue;
    for (const auto& [error, count] : total.errors) {
      const std::string_view name = tracepoints::name_errno(error).name;
      out.print("\t\t\t\t{}: {}\n", name.empty() ? fmt::format("errno {}", error) : name, count);
    }
  }
  print_total_row(out, "total", all);
  out.write("\n\n");
}

// Each is named as its heading.
std::map<std::string, ThreadTotals> join_thread_totals(std::span<const ThreadTotals* const> threads,
                                                       SummaryStyle::Unit unit) {
  std::map<std::string, ThreadTotals> joined;
  for (const ThreadTotals* thread : threads) {
    const std::string name =
        unit == SummaryStyle::Unit::total ? "total" : "cgroup " + (thread->cgroup ? *thread->cgroup : "unknown");
    ThreadTotals& sum = joined[name];
    sum.name = name;
    sum.events += thread->events;
    sum.major_faults += thread->major_faults;
    sum.minor_faults += thread->minor_faults;
    sum.runtime += thread->runtime;
    for (const auto& [call, total] : thread->by_call) sum.by_call[call].add(total);
  }
  return joined;
}

}  // namespace

void print_trace_summary(Output& out, std::vector<const ThreadTotals*> threads, const SummaryStyle& style) {
  std::erase_if(threads, [](const auto* thread) { return thread->events == 0; });
  const bool by_thread = style.unit == SummaryStyle::Unit::thread;
  std::map<std::string, ThreadTotals> joined;
  if (!by_thread) joined = join_thread_totals(std::exchange(threads, {}), style.unit);
  for (const auto& [name, sum] : joined) threads.push_back(&sum);
  std::ranges::stable_sort(threads, {}, [](const auto* thread) { return std::pair(thread->events, thread->tid); });
  uint64_t events = 0;
  for (const ThreadTotals* thread : threads) events += thread->events;
  out.write("\n Summary of events:\n\n");
  SyscallTotal all;
  for (const ThreadTotals* thread : threads) {
    if (by_thread) {
      out.print(" {} ({}), {} events, {:.1f}%", printable(thread->name), thread->tid, thread->events,
                100.0 * static_cast<double>(thread->events) / static_cast<double>(events));
    } else {
      out.print(" {}, {} events", printable(thread->name), thread->events);
    }
    if (thread->major_faults > 0) out.print(", {} majfaults", thread->major_faults);
    if (thread->minor_faults > 0) out.print(", {} minfaults", thread->minor_faults);
    if (thread->runtime > 0) out.print(", {:.3f} msec", static_cast<double>(thread->runtime) / 1e6);
    out.line();
    if (!thread->by_call.empty()) print_call_totals(out, *thread, style);
    for (const auto& [call, total] : thread->by_call) all.add(total);
  }
  if (threads.size() > 1)
    out.print(" In all threads: {}, {}, {:.3f} msec\n\n", counted(all.calls, "call"),
              counted(error_count(all), "error"), static_cast<double>(all.total) / 1e6);
}

}  // namespace sonde::features
