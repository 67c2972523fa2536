#include "features/kwork/work_tables.h"

#include <ranges>

#include <fmt/format.h>

namespace sonde::features {
namespace {

std::string work_moment(uint64_t time) {
  return fmt::format("{}.{:06}", time / 1'000'000'000, time % 1'000'000'000 / 1000);
}
double work_milliseconds(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e6; }

}  // namespace

uint64_t WorkSums::Row::figure(WorkKey key) const {
  return std::array{total, total / count, longest_end - longest_start, count}[static_cast<size_t>(key)];
}

void WorkSums::add(const WorkRun& run) {
  if (are_delays_ && !run.raised) return;
  const uint64_t start = are_delays_ ? *run.raised : run.start, end = are_delays_ ? run.start : run.end;
  rows_.resize(std::max(rows_.size(), run.work.index + 1));
  Row& row = rows_[run.work.index];
  row.work = &run.work;
  row.total += end - start;
  if (row.count++ == 0 || end - start > row.longest_end - row.longest_start) {
    row.longest_start = start;
    row.longest_end = end;
  }
  first_ = std::min(first_, start);
  last_ = std::max(last_, end);
}

void WorkSums::print(Output& out, std::span<const WorkKey> order, bool with_summary) const {
  std::vector<Row> rows = rows_;
  std::erase_if(rows, [](const Row& row) { return row.count == 0; });
  for (const WorkKey key : order | std::views::reverse)
    std::ranges::stable_sort(rows, std::greater(), [key](const Row& row) { return row.figure(key); });

  const std::string rule = " " + std::string(128, '-');
  const std::string longest = are_delays_ ? "Max delay" : "Max runtime";
  out.print("\n  {:<30} | Cpu  | {:<13} | Count     | {:<13} | {:<19} | {:<19} |\n{}\n", "Kwork Name",
            are_delays_ ? "Avg delay" : "Total Runtime", longest, longest + " start", longest + " end", rule);
  uint64_t count = 0, total = 0;
  for (const Row& row : rows) {
    out.print("  {:<30} | {:04} | {:10.3f} ms | {:9} | {:10.3f} ms | {:>17} s | {:>17} s |\n", row.work->label,
              row.work->cpu, work_milliseconds(row.figure(are_delays_ ? WorkKey::mean : WorkKey::total)), row.count,
              work_milliseconds(row.figure(WorkKey::longest)), work_moment(row.longest_start),
              work_moment(row.longest_end));
    count += row.count;
    total += row.total;
  }
  out.line(rule);
  if (with_summary) {
    const double span = work_milliseconds(last_ - std::min(first_, last_));
    out.print("  Total count            : {:9}\n  Total runtime   (msec) : {:9.3f} ({:.3f}% load average)\n", count,
              work_milliseconds(total), span > 0 ? 100 * work_milliseconds(total) / span : 0);
    out.print("  Total time span (msec) : {:9.3f}\n{}\n", span, rule);
  }
  out.line();
}

void print_work_heading(Output& out) {
  constexpr auto columns = " {:<17}  {:<17}  {:<6}  {:<30}  {:<10}  {:<10}\n";
  out.print(columns, "Runtime start", "Runtime end", "Cpu", "Kwork name", "Runtime", "Delaytime");
  out.print(columns, "", "", "", "(TYPE)NAME:NUM", "(msec)", "(msec)");
  out.print(" {0:-<17}  {0:-<17}  {0:-<6}  {0:-<30}  {0:-<10}  {0:-<10}\n", "");
}

void print_work_run(Output& out, const WorkRun& run, std::string_view stack) {
  const std::string delay = run.raised ? fmt::format("{:.3f}", work_milliseconds(run.start - *run.raised)) : "";
  out.print(" {:>17}  {:>17}  [{:04}]  {:<30}  {:10.3f}  {:>10} {}\n", work_moment(run.start), work_moment(run.end),
            run.work.cpu, run.work.label, work_milliseconds(run.end - run.start), delay, stack);
}

}  // namespace sonde::features
