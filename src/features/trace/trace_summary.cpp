// The tables of `trace -s`, in perf's layout.
#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"
#include "features/trace/trace_lines.h"

namespace sonde::features {
namespace {

void print_call_totals(Output& out, const ThreadTotals& thread, bool with_errnos) {
  out.write(
      "\n   syscall            calls  errors  total       min       avg       max       stddev\n"
      "                                     (msec)    (msec)    (msec)    (msec)        (%)\n"
      "   --------------- --------  ------ -------- --------- --------- ---------     ------\n");
  std::vector<std::pair<ThreadTotals::Call, SyscallTotal>> rows(thread.by_call.begin(), thread.by_call.end());
  std::ranges::sort(rows, {}, [](const auto& row) { return std::pair(~row.second.total, row.first); });
  const auto milliseconds = [](auto nanoseconds) { return static_cast<double>(nanoseconds) / 1e6; };
  for (const auto& [call, total] : rows) {
    uint64_t errors = 0;
    for (const auto& [error, count] : total.errors) errors += count;
    out.print("   {:<15} {:8} {:6} {:9.3f} {:9.3f} {:9.3f} {:9.3f} {:9.2f}%\n", call.second->name_or_number(call.first),
              total.calls, errors, milliseconds(total.total), milliseconds(total.least), milliseconds(total.mean()),
              milliseconds(total.most), 100 * total.relative_error());
    if (!with_errnos) continue;
    for (const auto& [error, count] : total.errors) {
      const std::string_view name = tracepoints::name_errno(error).name;
      out.print("\t\t\t\t{}: {}\n", name.empty() ? fmt::format("errno {}", error) : name, count);
    }
  }
  out.write("\n\n");
}

}  // namespace

void print_trace_summary(Output& out, std::vector<const ThreadTotals*> threads, bool with_errnos) {
  std::erase_if(threads, [](const auto* thread) { return thread->events == 0; });
  std::ranges::stable_sort(threads, {}, [](const auto* thread) { return std::pair(thread->events, thread->tid); });
  uint64_t events = 0;
  for (const ThreadTotals* thread : threads) events += thread->events;
  out.write("\n Summary of events:\n\n");
  for (const ThreadTotals* thread : threads) {
    out.print(" {} ({}), {} events, {:.1f}%", printable(thread->name), thread->tid, thread->events,
              100.0 * static_cast<double>(thread->events) / static_cast<double>(events));
    if (thread->major_faults > 0) out.print(", {} majfaults", thread->major_faults);
    if (thread->minor_faults > 0) out.print(", {} minfaults", thread->minor_faults);
    out.line();
    if (!thread->by_call.empty()) print_call_totals(out, *thread, with_errnos);
  }
}

}  // namespace sonde::features
