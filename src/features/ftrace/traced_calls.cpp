#include "features/ftrace/traced_calls.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::features {

//  1) + 12.345 us   |    kfree();
//  1) * 10012.3 us  |  } /* do_nanosleep */
std::optional<TracedCall> parse_traced_call(std::string_view line) {
  std::string_view columns = trim(take_until(line, '|'));
  if (!columns.ends_with(" us")) return std::nullopt;
  columns.remove_suffix(3);
  const std::optional<double> microseconds = parse_real(columns.substr(columns.rfind(' ') + 1));
  line = trim(line);
  if (line.starts_with("} /* ")) line.remove_prefix(5);
  const std::string_view function = line.substr(0, line.find_first_of("( "));
  if (!microseconds || !(*microseconds >= 0 && *microseconds < 1e15) || function.empty() || function == "}")
    return std::nullopt;
  return TracedCall{function, static_cast<uint64_t>(std::llround(*microseconds * 1e3))};
}

uint64_t parse_lost_calls(std::string_view line) {
  if (!take_word(line).starts_with("CPU:") || take_word(line) != "[LOST") return 0;
  return parse_unsigned(take_word(line)).value_or(1);
}

void CallTimes::add(uint64_t nanoseconds) {
  shortest = count++ == 0 ? nanoseconds : std::min(shortest, nanoseconds);
  longest = std::max(longest, nanoseconds);
  total += nanoseconds;
}

Result<CallHistogram> CallHistogram::make(CallHistogramStyle style) {
  constexpr uint64_t usual_steps = 20, most_steps = 10'000;
  if (style.step == 0 && (style.least || style.most))
    return fail_usage("--min-latency and --max-latency need --bucket-range");
  if (style.most && style.most <= style.least) return fail_usage("--max-latency must be above --min-latency");
  const uint64_t end = style.most ? style.most : style.least + usual_steps * style.step;
  if (style.step && (end - style.least) / style.step > most_steps)
    return fail_usage(fmt::format("cannot show over {} buckets", most_steps), {}, "raise --bucket-range");
  CallHistogram histogram;
  histogram.style_ = style;
  std::vector<uint64_t>& starts = histogram.starts_;
  if (style.step == 0 || style.least > 0) starts.push_back(0);
  for (uint64_t bit = 0; style.step == 0 && bit <= usual_steps; ++bit) starts.push_back(uint64_t{1} << bit);
  for (uint64_t start = style.least; style.step && start < end; start += style.step) starts.push_back(start);
  if (style.step) starts.push_back(end);
  histogram.counts_.resize(starts.size());
  return histogram;
}

void CallHistogram::add(uint64_t nanoseconds) {
  times_.add(nanoseconds);
  ++counts_[std::ranges::upper_bound(starts_, nanoseconds / (style_.in_nanoseconds ? 1 : 1000)) - starts_.begin() - 1];
}

// Powers of two change their unit at 1024, so that the labels stay round.
std::string CallHistogram::label(size_t bucket) const {
  constexpr std::string_view units[] = {"ns", "us", "ms", "s"};
  const int larger = style_.step ? 0 : std::max(static_cast<int>(std::bit_width(starts_[bucket])) - 1, 0) / 10;
  const auto bound = [&](size_t index) {
    return index < starts_.size() ? std::to_string(starts_[index] >> 10 * larger) : "...";
  };
  return fmt::format("{:>4} - {:>4} {:>2}", bound(bucket), bound(bucket + 1), units[larger + !style_.in_nanoseconds]);
}

void CallHistogram::print(Output& out) const {
  constexpr size_t bar_width = 46;
  const size_t width = label(starts_.size() - 1).size() +
                       (starts_.back() > 9999 && style_.step ? std::to_string(starts_.back()).size() - 4 : 0);
  out.print("# {:<{}} | {:>10} | {:<{}} |\n", "  DURATION", width, "COUNT", "GRAPH", bar_width);
  for (size_t bucket = 0; bucket < counts_.size(); ++bucket) {
    if (style_.hides_empty && counts_[bucket] == 0) continue;
    const std::string bar(counts_[bucket] * bar_width / std::max<uint64_t>(times_.count, 1), '#');
    out.print("  {:>{}} | {:10} | {:<{}} |\n", label(bucket), width, counts_[bucket], bar, bar_width);
  }
  const uint64_t unit = style_.in_nanoseconds ? 1 : 1000;
  out.print("\n# statistics  (in {})\n", style_.in_nanoseconds ? "nsec" : "usec");
  out.print("  total time: {:20}\n    avg time: {:20}\n    max time: {:20}\n    min time: {:20}\n       count: {:20}\n",
            times_.total / unit, times_.total / std::max<uint64_t>(times_.count, 1) / unit, times_.longest / unit,
            times_.shortest / unit, times_.count);
}

void CallProfile::add(const TracedCall& call) {
  auto found = functions_.find(call.function);
  if (found == functions_.end()) found = functions_.emplace(call.function, CallTimes()).first;
  found->second.add(call.nanoseconds);
}

void CallProfile::print(Output& out, Order order) const {
  using Row = std::pair<std::string, CallTimes>;
  std::vector<Row> rows(functions_.begin(), functions_.end());
  std::ranges::stable_sort(rows, std::greater(), [order](const Row& row) {
    const CallTimes& times = row.second;
    return std::array<uint64_t, 5>{times.total, times.total / times.count, times.longest,
                                   times.count}[static_cast<size_t>(order)];
  });
  out.print("# {:>10} {:>10} {:>10} {:>10}   Function\n", "Total (us)", "Avg (us)", "Max (us)", "Count");
  for (const auto& [function, times] : rows) {
    const double total = static_cast<double>(times.total) / 1e3;
    out.print("{:12.3f} {:10.3f} {:10.3f} {:10}   {}\n", total, total / static_cast<double>(times.count),
              static_cast<double>(times.longest) / 1e3, times.count, printable(function));
  }
}

}  // namespace sonde::features
