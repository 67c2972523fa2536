// The form of `stat`'s output that is for people.
#include <langinfo.h>

#include <algorithm>
#include <clocale>
#include <cmath>

#include <fmt/format.h>

#include "base/text.h"
#include "features/stat/count_layout.h"

namespace sonde::features {
namespace {

// Numbers as the user's locale writes them. The process's own locale stays "C".
class LocalNumbers {
 public:
  explicit LocalNumbers(bool groups_digits) {
    const locale_t locale = ::newlocale(LC_NUMERIC_MASK, "", nullptr);
    if (!locale) return;
    decimal_mark_ = ::nl_langinfo_l(RADIXCHAR, locale);
    if (groups_digits) group_mark_ = ::nl_langinfo_l(THOUSEP, locale);
    ::freelocale(locale);
  }

  std::string fixed(double value, int decimals) const {
    std::string text = fmt::format("{:.{}f}", value, decimals);
    size_t end = std::min(text.find('.'), text.size());
    if (end < text.size()) text.replace(end, 1, decimal_mark_);
    for (const size_t start = text.starts_with('-'); end > start + 3; end -= 3) text.insert(end - 3, group_mark_);
    return text;
  }

 private:
  std::string decimal_mark_ = ".";
  std::string group_mark_;
};

class CountTablePrinter : public CountPrinter {
 public:
  CountTablePrinter(Output& out, CountStyle style)
      : out_(out), style_(std::move(style)), numbers_(style_.groups_digits) {}

  void print_interval(std::span<const CountRow> rows, uint64_t time_ns) override {
    constexpr size_t intervals_per_heading = 25;
    if (style_.clears_screen) out_.write("\033[H\033[2J");
    const bool has_heading = intervals_++ % intervals_per_heading == 0 || style_.clears_screen;
    const std::string time = fmt::format("{:>16} ", interval_time_text(time_ns));
    const std::string heading = has_heading ? "#           time " + place_heading() : "";
    if (style_.metrics_only) return print_grid(make_metric_grid(rows), heading, time);
    if (has_heading) out_.print("{}{:>18} unit events\n", heading, "counts");
    print_rows(rows, time);
  }

  void print_totals(std::span<const CountRow> rows, std::string_view subject, const RunTimes& times) override {
    const size_t runs = times.elapsed.size();
    out_.print("\n Performance counter stats for {}{}:\n\n", printable(subject),
               runs > 1 ? fmt::format(" ({} runs)", runs) : "");
    if (style_.metrics_only) {
      print_grid(make_metric_grid(rows), std::string(place_heading().size() + 1, ' '), " ");
    } else {
      print_rows(rows, "");
    }
    if (!rows.empty()) out_.line();
    runs > 1 ? print_mean_time(times.elapsed) : print_times(times);
  }

 private:
  std::string place_heading() const {
    const PlaceColumn column = place_column(style_.aggregation);
    return column.title.empty()
               ? ""
               : fmt::format("{:<{}} {}", column.title, column.width, column.has_counters ? "ctrs " : "");
  }

  std::string place_text(const CountRow& row) const {
    const PlaceColumn column = place_column(row.place_kind);
    if (row.place.empty()) return {};
    return fmt::format("{:<{}} {}", printable(row.place), column.width,
                       column.has_counters ? fmt::format("{:>4} ", row.counters) : "");
  }

  std::string metric_text(const MetricValue& metric) const {
    if (!std::isfinite(metric.value)) return {};
    const bool is_small = std::abs(metric.value) < 100 && !metric.label.starts_with('%');
    return fmt::format("# {:>8} {}", numbers_.fixed(metric.value, is_small ? 2 : 1), printable(metric.label));
  }

  void print_rows(std::span<const CountRow> rows, std::string_view time) {
    size_t unit_width = 4, name_width = 32, cgroup_width = 0, metric_width = 0;
    for (const CountRow& row : rows) {
      unit_width = std::max(unit_width, row.unit.size());
      name_width = std::max(name_width, row.event.size());
      if (style_.has_cgroups) cgroup_width = std::max(cgroup_width, row.cgroup.size() + 1);
      if (!row.metrics.empty()) metric_width = std::max(metric_width, metric_text(row.metrics.front()).size());
    }
    for (const CountRow& row : rows) {
      const std::string prefix = fmt::format("{}{}", time, place_text(row));
      const std::string_view missing = missing_count_text(row);
      const std::string count = fmt::format(
          "{:>18} {:<{}} {:<{}} {:<{}}",
          missing.empty() ? numbers_.fixed(row.value, row.is_whole ? 0 : 2) : std::string(missing), printable(row.unit),
          unit_width, printable(row.event), name_width, printable(row.cgroup), cgroup_width);
      const std::string first_metric = row.metrics.empty() ? "" : metric_text(row.metrics.front());
      print_trimmed(fmt::format("{}{}{:<{}}{}", prefix, count, first_metric, metric_width, remarks(row)));
      for (size_t i = 1; i < row.metrics.size(); ++i) {
        const std::string metric = metric_text(row.metrics[i]);
        if (!metric.empty()) out_.print("{}{:{}}{}\n", prefix, "", 21 + unit_width + name_width + cgroup_width, metric);
      }
    }
  }

  // How much the runs differed, and for how much of the time the event had a counter.
  std::string remarks(const CountRow& row) const {
    std::string text;
    if (row.error_percent > 0) text += fmt::format("  ( +-{:>6}% )", numbers_.fixed(row.error_percent, 2));
    if (row.running_percent < 100) text += fmt::format("  ({}%)", numbers_.fixed(row.running_percent, 2));
    return text;
  }

  void print_grid(const MetricGrid& grid, std::string heading, std::string_view time) {
    constexpr size_t min_width = 12;
    if (!heading.empty()) {
      for (const std::string& title : grid.titles) heading += fmt::format("{:>{}}  ", printable(title), min_width);
      print_trimmed(heading);
    }
    for (const MetricGrid::Line& line : grid.lines) {
      std::string text = fmt::format("{}{}", time, place_text(*line.first_row));
      for (const std::string& title : grid.titles) {
        const double value = line.value(title);
        text +=
            fmt::format("{:>{}}  ", std::isfinite(value) ? numbers_.fixed(value, title.starts_with('%') ? 1 : 2) : "-",
                        std::max(title.size(), min_width));
      }
      print_trimmed(text + printable(line.first_row->cgroup));
    }
  }

  void print_times(const RunTimes& times) {
    out_.print("{:>18} seconds time elapsed\n\n", numbers_.fixed(times.elapsed.front(), 9));
    if (!times.user) return;
    out_.print("{:>18} seconds user\n{:>18} seconds sys\n\n", numbers_.fixed(*times.user, 9),
               numbers_.fixed(*times.system, 9));
  }

  void print_mean_time(const std::vector<double>& elapsed) {
    Spread spread;
    for (const double seconds : elapsed) spread.add(seconds);
    if (style_.lists_runs) print_each_run(elapsed, spread.mean());
    out_.print("{:>18} +- {} seconds time elapsed  ( +-{:>6}% )\n\n", numbers_.fixed(spread.mean(), 9),
               numbers_.fixed(spread.error_of_mean(), 9), numbers_.fixed(spread.error_percent(), 2));
  }

  void print_each_run(const std::vector<double>& elapsed, double mean) {
    out_.line("       # Table of individual measurements:");
    for (const double seconds : elapsed) {
      // A mark for every 5% by which the run was off.
      const auto marks = static_cast<size_t>(std::min(40.0, 1 + 20 * std::abs(seconds - mean) / mean));
      out_.print("{:>18} ({}{}) {}\n", numbers_.fixed(seconds, 9), seconds < mean ? "-" : "+",
                 numbers_.fixed(std::abs(seconds - mean), 9), std::string(marks, '#'));
    }
    out_.line("\n       # Final result:");
  }

  void print_trimmed(std::string_view line) { out_.line(line.substr(0, line.find_last_not_of(' ') + 1)); }

  Output& out_;
  CountStyle style_;
  LocalNumbers numbers_;
  size_t intervals_ = 0;
};

}  // namespace

std::unique_ptr<CountPrinter> make_count_table_printer(Output& out, const CountStyle& style) {
  return std::make_unique<CountTablePrinter>(out, style);
}

}  // namespace sonde::features
