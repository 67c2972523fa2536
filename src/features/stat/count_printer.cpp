// The two forms for programs. They keep perf's layout and ignore the locale.
#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/json_writer.h"
#include "base/text.h"
#include "features/stat/count_layout.h"

namespace sonde::features {
namespace {

using CountRows = std::span<const CountRow>;
using Fields = std::vector<std::string>;

// Spells out, as `printable` does a control character, each byte that a reader would take for the end of the field,
// for a quote or for the start of a comment. Quoting would not help those that only split their lines.
std::string csv_field(std::string_view name, std::string_view separator) {
  const std::string text = printable(name);
  const auto in_separator = [&](char c) { return separator.find(c) != std::string_view::npos; };
  // With a separator of several bytes, the end of a field and what follows could form one.
  const auto breaks_field = [&](size_t at) {
    return text.compare(at, separator.size(), separator) == 0 || text[at] == '"' || (at == 0 && text[at] == '#') ||
           ((at == 0 || at + 1 == text.size()) && in_separator(text[at]));
  };
  std::string field;
  for (size_t at = 0; at < text.size(); ++at) {
    if (!breaks_field(at)) {
      field += text[at];
      continue;
    }
    const std::string spelled = fmt::format("\\x{:02x}", static_cast<unsigned char>(text[at]));
    field += std::ranges::none_of(spelled, in_separator) ? spelled : (in_separator('_') ? "?" : "_");
  }
  return field;
}

class CsvCountPrinter : public CountPrinter {
 public:
  CsvCountPrinter(Output& out, CountStyle style) : out_(out), style_(std::move(style)) {}

  void print_interval(CountRows rows, uint64_t time_ns) override {
    has_intervals_ = true;
    print(rows, {interval_time_text(time_ns)});
  }
  void print_totals(CountRows rows, std::string_view, const RunTimes&) override {
    print(rows, has_intervals_ && style_.labels_summary ? Fields{"summary"} : Fields{});
  }

 private:
  void print(CountRows rows, const Fields& time) {
    if (style_.metrics_only) return print_grid(make_metric_grid(rows), time);
    for (const CountRow& row : rows) print_row(row, with_place(time, row));
  }

  std::string field(std::string_view name) const { return csv_field(name, *style_.separator); }

  Fields with_place(Fields fields, const CountRow& row) const {
    if (!row.place.empty()) fields.push_back(field(row.place));
    if (place_column(row.place_kind).has_counters) fields.push_back(std::to_string(row.counters));
    return fields;
  }

  void print_row(const CountRow& row, Fields fields) {
    const size_t prefix = fields.size();
    const std::string_view missing = missing_count_text(row);
    fields.push_back(missing.empty() ? fmt::format("{:.{}f}", row.value, row.is_whole ? 0 : 2) : field(missing));
    fields.insert(fields.end(), {field(row.unit), field(row.event)});
    if (style_.has_cgroups) fields.push_back(field(row.cgroup));
    if (style_.has_spread) fields.push_back(fmt::format("{:.2f}%", row.error_percent));
    fields.insert(fields.end(), {std::to_string(row.running_ns), fmt::format("{:.2f}", row.running_percent)});
    if (row.metrics.empty()) return print_line(fields, {"", ""});
    for (const MetricValue& metric : row.metrics) {
      print_line(fields, {metric_text(metric.value), field(metric.label)});
      std::fill(fields.begin() + prefix, fields.end(), "");
    }
  }

  void print_grid(const MetricGrid& grid, const Fields& time) {
    if (!std::exchange(has_heading_, true)) {
      const PlaceColumn place = place_column(style_.aggregation);
      Fields heading(time.size(), "time");
      if (!place.title.empty()) heading.push_back(field(place.title));
      if (place.has_counters) heading.emplace_back("ctrs");
      if (style_.has_cgroups) heading.emplace_back("cgroup");
      for (const std::string& title : grid.titles) heading.push_back(field(title));
      print_line(heading, {""});
    }
    for (const MetricGrid::Line& line : grid.lines) {
      Fields fields = with_place(time, *line.first_row);
      if (style_.has_cgroups) fields.push_back(field(line.first_row->cgroup));
      for (const std::string& title : grid.titles) fields.push_back(metric_text(line.value(title)));
      print_line(fields, {""});
    }
  }

  static std::string metric_text(double value) { return std::isfinite(value) ? fmt::format("{:.1f}", value) : ""; }

  void print_line(Fields fields, const Fields& ending) {
    fields.insert(fields.end(), ending.begin(), ending.end());
    out_.print("{}\n", fmt::join(fields, *style_.separator));
  }

  Output& out_;
  CountStyle style_;
  bool has_intervals_ = false;
  bool has_heading_ = false;
};

class JsonCountPrinter : public CountPrinter {
 public:
  JsonCountPrinter(Output& out, CountStyle style) : out_(out), style_(std::move(style)) {}

  void print_interval(CountRows rows, uint64_t time_ns) override { print(rows, interval_time_text(time_ns)); }
  void print_totals(CountRows rows, std::string_view, const RunTimes&) override { print(rows, {}); }

 private:
  void print(CountRows rows, std::string_view time) {
    if (style_.metrics_only) return print_grid(make_metric_grid(rows), time);
    for (const CountRow& row : rows) print_row(row, time);
  }

  void begin_line(const CountRow& row, std::string_view time) {
    json_.begin_object();
    if (!time.empty()) json_.key("interval").verbatim(time);
    const PlaceColumn place = place_column(row.place_kind);
    const size_t skipped = row.place_kind == Aggregation::cpu ? std::string_view("CPU").size() : 0;
    if (!place.key.empty()) json_.member(place.key, row.place.substr(skipped));
    if (place.has_counters) json_.member("counters", row.counters);
  }

  // Each metric after the first has a line of its own.
  void print_row(const CountRow& row, std::string_view time) {
    const std::string_view missing = missing_count_text(row);
    const double value = row.is_whole ? std::round(row.value) : row.value;
    begin_line(row, time);
    json_.member("counter-value", missing.empty() ? fmt::format("{:f}", value) : std::string(missing));
    json_.member("unit", row.unit).member("event", row.event);
    if (style_.has_cgroups) json_.member("cgroup", row.cgroup);
    if (style_.has_spread) json_.key("variance").verbatim(fmt::format("{:.2f}", row.error_percent));
    json_.member("event-runtime", row.running_ns)
        .key("pcnt-running")
        .verbatim(fmt::format("{:.2f}", row.running_percent));
    for (const MetricValue& metric : row.metrics) {
      if (&metric != &row.metrics.front()) {
        end_line();
        begin_line(row, time);
      }
      json_.member("metric-value", std::isnan(metric.value) ? "nan" : fmt::format("{:f}", metric.value));
      json_.member("metric-unit", metric.label);
    }
    end_line();
  }

  void print_grid(const MetricGrid& grid, std::string_view time) {
    for (const MetricGrid::Line& line : grid.lines) {
      begin_line(*line.first_row, time);
      if (style_.has_cgroups) json_.member("cgroup", line.first_row->cgroup);
      for (const std::string& title : grid.titles) {
        const double value = line.value(title);
        json_.member(title, std::isfinite(value) ? fmt::format("{:.1f}", value) : "none");
      }
      end_line();
    }
  }

  void end_line() { json_.end_object().send_line(out_); }

  JsonWriter json_{{.comma = ", ", .colon = " : "}};
  Output& out_;
  CountStyle style_;
};

}  // namespace

std::unique_ptr<CountPrinter> make_count_printer(Output& out, const CountStyle& style) {
  if (style.json) return std::make_unique<JsonCountPrinter>(out, style);
  if (style.separator) return std::make_unique<CsvCountPrinter>(out, style);
  return make_count_table_printer(out, style);
}

}  // namespace sonde::features
