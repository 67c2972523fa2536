#include "text/report_columns.h"

#include <fmt/format.h>

#include "base/separated.h"
#include "cli/quantity_text.h"
#include "text/call_graph_text.h"

namespace sonde::text {
namespace {

using profile::Metric;

size_t figure_width(Metric metric) { return is_count(metric) ? 12 : metric == Metric::children_latency ? 7 : 8; }

}  // namespace

std::string_view metric_heading(Metric metric, bool beside_children) {
  constexpr std::string_view headings[] = {"Overhead", "Children", "Latency", "Latency", "sys",
                                           "usr",      "Samples",  "Period",  "Bytes",   "Allocations"};
  return metric == Metric::overhead && beside_children ? "Self" : headings[static_cast<size_t>(metric)];
}

std::string count_text(Metric metric, uint64_t count) {
  return metric == Metric::bytes ? size_text(static_cast<double>(count)) : fmt::to_string(count);
}

double percent_of(const profile::Measures& measures, Metric metric, const profile::Table& table, size_t member) {
  const bool is_latency = metric == Metric::latency || metric == Metric::children_latency;
  const uint64_t whole = is_latency ? table.totals[member].latency : table.totals[member].period;
  return whole ? 100.0 * static_cast<double>(measures[member].get(metric)) / static_cast<double>(whole) : 0;
}

ReportColumns::ReportColumns(const profile::Table& table, const profile::Profile& profile,
                             const profile::Layout& layout, const ColumnStyle& style)
    : table_(table), profile_(profile), layout_(layout), style_(style) {
  for (size_t i = 0; i < layout.shown.size(); ++i) {
    Column column{.source = layout.shown[i], .fixed_width = i < style.widths.size() ? style.widths[i] : 0};
    if (const size_t* index = column.key()) {
      const profile::SortKey& key = layout.keys[*index];
      if (std::ranges::count(style.hidden, *index) || (key.event && !std::ranges::count(table.events, *key.event)))
        continue;
      column.heading = key.heading;
      column.width = column.fixed_width ? column.fixed_width : key_width(*index);
      if (const auto parts = table.part_headings.find(*index); parts != table.part_headings.end())
        column.title = std::exchange(column.heading, parts->second);
    } else {
      const Metric metric = std::get<Metric>(column.source);
      if (profile::is_of_heap(metric) && !table.heap) continue;
      column.heading = metric_heading(metric, std::ranges::count(layout.shown, profile::Column(Metric::children)) > 0);
      const size_t least = metric == Metric::overhead ? figure_width(metric) : column.heading.size();
      column.width =
          std::max((column.fixed_width ? column.fixed_width : figure_width(metric)) * table.events.size(), least);
    }
    columns_.push_back(std::move(column));
  }
}

size_t ReportColumns::key_width(size_t index) const {
  constexpr size_t address_width = 16;
  const profile::SortKey& key = layout_.keys[index];
  size_t width = std::max(key.heading.size(), key.min_width);
  if (key.has_fixed_width) return width;
  const std::vector<profile::Cell>& cells = profile_.cells[index];
  if (table_.rows.size() < cells.size()) {  // The cells are those of all tables, which may be thousands.
    for (const profile::Row& row : table_.rows) width = std::max(width, cells[row.cells[index]].width());
  } else {
    std::vector<bool> is_used(cells.size());
    for (const profile::Row& row : table_.rows) is_used[row.cells[index]] = true;
    for (size_t cell = 0; cell < is_used.size(); ++cell) {
      if (is_used[cell]) width = std::max(width, cells[cell].width());
    }
  }
  // perf makes room for an address here whenever a symbol is unknown.
  if (key.name == "dso" && style_.separator.empty() && style_.widths.empty() && shows_addresses()) {
    width = std::max(width, address_width);
  }
  return width;
}

bool ReportColumns::shows_addresses() const {
  const size_t key = layout_.find_key("symbol").value_or(*layout_.find_key("dso"));
  return std::ranges::any_of(table_.rows,
                             [&](const profile::Row& row) { return profile_.cells[key][row.cells[key]].rank != 0; });
}

void ReportColumns::append_heading(std::string& out, const Column& column) const {
  const profile::SortKey* key = column.key() ? &layout_.keys[*column.key()] : nullptr;
  const bool is_left = key && !key->event && !key->tally && key->name != "block";
  fmt::format_to(std::back_inserter(out), fmt::runtime(is_left ? "{0:<{1}.{1}}" : "{0:>{1}}"), column.heading,
                 column.width);
}

// Returns its length. That counts colour codes too, but coloured figures fill their column anyway.
size_t ReportColumns::append_figures(std::string& out, const Column& column, const profile::Measures& measures) const {
  const Metric metric = std::get<Metric>(column.source);
  const size_t width = !style_.separator.empty() ? 1 : column.fixed_width ? column.fixed_width : figure_width(metric);
  const size_t start = out.size();
  for (size_t member = 0; member < measures.size(); ++member) {
    out += ' ';
    if (is_count(metric)) {
      fmt::format_to(std::back_inserter(out), "{:>{}}", count_text(metric, measures[member].get(metric)), width - 1);
    } else {
      append_percent(out, percent_of(measures, metric, table_, member), width - 1, style_.colours);
    }
  }
  return out.size() - start;
}

void ReportColumns::append_cell(std::string& out, const Column& column, const profile::Row& row,
                                const profile::Measures& measures, bool is_last) const {
  const auto pad = [&](size_t used) { out.append(column.width - std::min(column.width, used), ' '); };
  if (!column.key()) {
    const size_t used = append_figures(out, column, measures);
    if (!is_last) pad(used);
    return;
  }
  const profile::SortKey& key = layout_.keys[*column.key()];
  const profile::Cell& cell = profile_.cells[*column.key()][row.cells[*column.key()]];
  const size_t start = out.size();
  if (key.scales_by_samples) {
    out += fmt::to_string(cell.rank * measures.front().self.samples);
  } else {
    cell.append_to(out);
  }
  if (column.fixed_width && cell.width() > column.fixed_width && !cell.is_unnamed)
    out.resize(start + column.fixed_width);
  if (!style_.separator.empty()) hide_separator(out, style_.separator, start);
  const size_t used = out.size() - start;
  if (key.aligns_right) {
    out.insert(start, column.width - std::min(column.width, used), ' ');
  } else if (!is_last || key.is_padded_at_end) {
    pad(used);
  }
}

}  // namespace sonde::text
