#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "cli/quantity_text.h"
#include "features/funclatency/latency_output.h"

namespace sonde::features {
namespace {

std::string latency_text(uint64_t nanoseconds) { return duration_text(static_cast<double>(nanoseconds)); }

// A row for each doubling, and one line for a long run of empty ones.
void print_latency_histogram(Output& out, const profile::LatencyHistogram& times) {
  constexpr uint64_t bar_width = 40;
  std::map<int, uint64_t> rows;
  for (const auto& [bucket, count] : times.buckets())
    rows[static_cast<int>(std::bit_width(profile::LatencyHistogram::start_of(bucket)))] += count;
  const uint64_t most = std::ranges::max_element(rows, {}, &std::pair<const int, uint64_t>::second)->second;
  for (int row = rows.begin()->first; row <= rows.rbegin()->first; ++row) {
    if (const int next = rows.lower_bound(row)->first; next - row > 2) {
      out.print("  {:>10}\n", "...");
      row = next;
    }
    const uint64_t count = rows.contains(row) ? rows.at(row) : 0;
    const std::string line =
        fmt::format("  {:>9} to {:>8} {:>10}  {}", latency_text((uint64_t{1} << row) / 2),
                    latency_text(uint64_t{1} << row), count, std::string((count * bar_width + most - 1) / most, '#'));
    out.line(line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::string activity_text(const Activity& activity) {
  using enum Activity::Kind;
  if (activity.kind == runnable) return "waiting for a CPU";
  if (activity.kind == parked) return "parked by Go's scheduler";
  std::string text = activity.kind == running ? "running" : "waiting";
  if (!activity.lock.empty()) text += " for the lock " + activity.lock;
  if (!activity.place.empty()) text += " in " + activity.place;
  return text;
}

void print_causes(Output& out, const CallGroup& slow, const CallGroup& ordinary) {
  constexpr size_t most_rows = 8;
  constexpr double least_share = 0.01;
  const auto mean = [](const CallGroup& group, uint64_t time) {
    return group.count == 0 || time == 0 ? "-" : latency_text(time / group.count);
  };
  const auto time_of = [](const CallGroup& group, const Activity& activity) {
    return group.times.contains(activity) ? group.times.at(activity) : 0;
  };
  const auto share_of = [&](const CallGroup& group, const Activity& activity) {
    return static_cast<double>(time_of(group, activity)) / static_cast<double>(std::max<uint64_t>(group.total_time, 1));
  };
  TimeByActivity all = slow.times;
  all.insert(ordinary.times.begin(), ordinary.times.end());
  std::vector<const Activity*> rows;
  for (const auto& [activity, time] : all) {
    if (share_of(slow, activity) >= least_share || share_of(ordinary, activity) >= 10 * least_share)
      rows.push_back(&activity);
  }
  std::ranges::stable_sort(rows, std::greater(), [&](const Activity* activity) { return time_of(slow, *activity); });
  rows.resize(std::min(rows.size(), most_rows));

  out.print("\n  {:>9} {:>9}  for each call\n", "slow", "ordinary");
  out.print("  {:>9} {:>9}  in all\n", mean(slow, slow.total_time), mean(ordinary, ordinary.total_time));
  uint64_t slow_rest = slow.total_time, ordinary_rest = ordinary.total_time;
  for (const Activity* activity : rows) {
    out.print("  {:>9} {:>9}  {}\n", mean(slow, time_of(slow, *activity)), mean(ordinary, time_of(ordinary, *activity)),
              activity_text(*activity));
    if (!activity->waker.empty()) out.print("  {:21}  woken by {}\n", "", activity->waker);
    slow_rest -= std::min(slow_rest, time_of(slow, *activity));
    ordinary_rest -= std::min(ordinary_rest, time_of(ordinary, *activity));
  }
  if (slow_rest * 100 > slow.total_time || ordinary_rest * 10 > ordinary.total_time)
    out.print("  {:>9} {:>9}  the rest\n", mean(slow, slow_rest), mean(ordinary, ordinary_rest));
}

void print_slow_callers(Output& out, std::span<const ExplainedCall> calls) {
  constexpr size_t most_stacks = 5, most_frames = 12;
  std::map<std::vector<std::string_view>, std::pair<uint64_t, uint64_t>> by_stack;  // The count, and the longest.
  for (const ExplainedCall& call : calls) {
    auto& [count, longest] = by_stack[call.stack];
    ++count;
    longest = std::max(longest, call.length());
  }
  std::vector<std::pair<std::vector<std::string_view>, std::pair<uint64_t, uint64_t>>> stacks(by_stack.begin(),
                                                                                              by_stack.end());
  std::ranges::stable_sort(stacks, std::greater(), [](const auto& entry) { return entry.second; });
  out.print("\n  {:>9} {:>9}  called from\n", "calls", "longest");
  for (const auto& [stack, sums] : std::span(stacks).first(std::min(stacks.size(), most_stacks))) {
    std::vector<std::string_view> callers(stack.begin() + !stack.empty(), stack.end());
    if (const auto main = std::ranges::find(callers, "main"); main != callers.end())
      callers.erase(main + 1, callers.end());
    if (callers.size() > most_frames) {
      callers.resize(most_frames);
      callers.emplace_back("...");
    }
    out.print("  {:>9} {:>9}  {}\n", sums.first, latency_text(sums.second),
              callers.empty() ? "[unknown]" : printable(fmt::to_string(fmt::join(callers, " <- "))));
  }
  if (stacks.size() > most_stacks)
    out.print("  {:21}and {} more, which --json lists\n", "", stacks.size() - most_stacks);
}

void print_slow_calls(Output& out, const FunctionLatency& latency, bool has_threshold) {
  if (latency.slow_count == 0) return out.print("\nNo call took {} or more.\n", latency_text(latency.slow_from));
  const std::string part = latency.slow_calls.size() < latency.slow_count
                               ? fmt::format(", of which {} were looked into", latency.slow_calls.size())
                               : "";
  if (has_threshold) {
    out.print("\n{} took {} or more{}:\n", counted(latency.slow_count, "call"), latency_text(latency.slow_from), part);
  } else {
    out.print("\nThe slowest 1% ({}) took {} or more{}:\n", counted(latency.slow_count, "call"),
              latency_text(latency.slow_from), part);
  }
  if (latency.slow_calls.empty()) return;
  print_causes(out, latency.slow, latency.ordinary);
  print_slow_callers(out, latency.slow_calls);
}

}  // namespace

void print_latencies(Output& out, std::span<const FunctionLatency> latencies, bool has_threshold) {
  for (const FunctionLatency& latency : latencies) {
    const CallCounts& counts = latency.counts;
    const std::string& file = latency.function->file;
    out.print("\n{} in {}: {}", printable(latency.function->name),
              file.empty() ? "the kernel" : printable(base_name(file)), counted(counts.calls, "call"));
    out.line(counts.unfinished() == 0 ? "" : fmt::format(", {} of them unfinished and not timed", counts.unfinished()));
    if (counts.times.count() == 0) continue;
    out.print("  p50 {}   p90 {}   p99 {}   p99.9 {}   max {}   mean {}\n", latency_text(counts.percentile(50)),
              latency_text(counts.percentile(90)), latency_text(counts.percentile(99)),
              latency_text(counts.percentile(99.9)), latency_text(counts.longest),
              latency_text(counts.total_time / counts.times.count()));
    if (latency.bias) out.print("  Each time includes about {} for the probes.\n", latency_text(*latency.bias));
    out.line();
    print_latency_histogram(out, counts.times);
    print_slow_calls(out, latency, has_threshold);
  }
}

void print_latency_interval(Output& out, std::span<const FunctionLatency> latencies, double seconds, bool is_first) {
  constexpr std::string_view row = "{:>8} {:>10} {:>9} {:>9} {:>9} {:>9}  {}\n";
  if (is_first) out.print(row, "time", "calls", "p50", "p90", "p99", "max", "function");
  for (const FunctionLatency& latency : latencies) {
    const CallCounts& counts = latency.counts;
    const auto cell = [&](uint64_t time) { return counts.times.count() == 0 ? "-" : latency_text(time); };
    out.print(row, fmt::format("{:.1f} s", seconds), counts.calls, cell(counts.percentile(50)),
              cell(counts.percentile(90)), cell(counts.percentile(99)), cell(counts.longest),
              printable(latency.function->name));
  }
}

}  // namespace sonde::features
