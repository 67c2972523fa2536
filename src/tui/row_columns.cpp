#include "tui/row_columns.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"

namespace sonde::tui {
namespace {

using profile::Metric;

constexpr int marker_width = 2;
constexpr int column_gap = 2;
constexpr int percent_width = 7;

}  // namespace

RowColumns::RowColumns(const Scene& scene, const text::ColumnStyle& style, std::span<const size_t> nested_keys,
                       std::span<const TableLine> sample, size_t skipped_keys, int width)
    : scene_(scene), nested_keys_(nested_keys) {
  const profile::Layout& layout = scene.layout();
  for (size_t i = 0; i < layout.shown.size(); ++i) {
    const size_t* key = std::get_if<size_t>(&layout.shown[i]);
    if (!key) {
      add_figures(std::get<Metric>(layout.shown[i]), sample);
      continue;
    }
    const std::optional<uint32_t> event = layout.keys[*key].event;
    if (!nested_keys.empty() || std::ranges::count(style.hidden, *key) ||
        (event && !std::ranges::count(scene.table().events, *event)))
      continue;
    if (skipped_keys > 0) {
      --skipped_keys;
      continue;
    }
    add_key(*key, sample);
    if (i < style.widths.size() && style.widths[i] > 0) columns_.back().width = static_cast<int>(style.widths[i]);
  }
  if (!nested_keys.empty()) {
    std::vector<std::string_view> headings;
    for (const size_t key : nested_keys) headings.push_back(trim(layout.keys[key].heading));
    columns_.push_back(
        {.source = nested_keys.front(), .heading = fmt::to_string(fmt::join(headings, " / ")), .width = width / 2});
  }
  fit(width);
}

void RowColumns::add_figures(Metric metric, std::span<const TableLine> sample) {
  if (profile::is_of_heap(metric) && !scene_.table().heap) return;
  const bool has_children = std::ranges::count(scene_.layout().shown, profile::Column(Metric::children)) > 0;
  for (size_t member = 0; member < scene_.table().events.size(); ++member) {
    Column column{metric, member, member ? "" : std::string(text::metric_heading(metric, has_children))};
    column.width = std::max(percent_width, text_width(column.heading));
    for (const TableLine& line : text::is_count(metric) ? sample : std::span<const TableLine>())
      column.width = std::max(column.width, text_width(text::count_text(metric, (*line.measures)[member].get(metric))));
    columns_.push_back(std::move(column));
  }
}

void RowColumns::add_key(size_t key, std::span<const TableLine> sample) {
  constexpr int widest = 1000;
  Column column{.source = key, .heading = scene_.layout().keys[key].heading};
  if (scene_.table().part_headings.contains(key)) column.heading = scene_.table().part_headings.at(key);
  column.width = text_width(column.heading);
  for (const TableLine& line : sample)
    column.width = std::max(column.width, text_width(text_head(key_text(line, key), widest)));
  columns_.push_back(std::move(column));
}

// The widest columns give way first, but a function's name needs more room than other things do.
void RowColumns::fit(int width) {
  constexpr int min_key_width = 10, name_advantage = 3;
  const auto is_name = [&](const Column& column) {
    const std::string& name = scene_.layout().keys[*column.key()].name;
    return name.starts_with("sym") || name.starts_with("src") || name == "trace" || !nested_keys_.empty();
  };
  int spare = width - marker_width + column_gap - 1;
  for (const Column& column : columns_) spare -= column.width + column_gap;
  const auto* first = columns_.empty() ? nullptr : std::get_if<Metric>(&columns_.front().source);
  if (first && !text::is_count(*first)) bar_width_ = width >= 120 ? 10 : spare >= 6 ? 5 : 0;
  if (bar_width_) spare -= bar_width_ + 1;
  for (; spare < 0; ++spare) {
    const auto slack = [&](const Column& column) {
      return !column.key() || column.width <= min_key_width ? 0 : column.width * (is_name(column) ? 1 : name_advantage);
    };
    const auto widest = std::ranges::max_element(columns_, {}, slack);
    if (widest == columns_.end() || slack(*widest) == 0) break;
    --widest->width;
  }
  int x = marker_width + (bar_width_ ? bar_width_ + 1 : 0);
  for (Column& column : columns_) column.x = std::exchange(x, x + column.width + column_gap);
  if (!columns_.empty() && columns_.back().key())
    columns_.back().width = std::max(columns_.back().width, width - 1 - columns_.back().x);
}

std::string RowColumns::key_text(const TableLine& line, size_t key) const {
  const profile::Cell& cell = scene_.cell(*line.row, key);
  if (scene_.layout().keys[key].scales_by_samples)
    return fmt::to_string(cell.rank * line.measures->front().self.samples);
  std::string text;
  cell.append_to(text);
  return text;
}

void RowColumns::draw_headings(Canvas& canvas, int y) const {
  for (const Column& column : columns_) {
    const int x = column.key() ? column.x : column.x + column.width - text_width(column.heading);
    canvas.put(x, y, cut_text(column.heading, column.width));
  }
  canvas.recolour(0, y, canvas.width(), Ink::heading);
}

void RowColumns::draw_key(Canvas& canvas, int x, int y, int width, const TableLine& line, size_t key) const {
  const profile::Cell& cell = scene_.cell(*line.row, key);
  const Ink ink = cell.mode == 'k' || in_kernel(cell) ? Ink::kernel : cell.is_unnamed ? Ink::faint : Ink::plain;
  if (!cell.mode) {
    canvas.put(x, y, cut_text(key_text(line, key), width), ink);
    return;
  }
  const int name_x = canvas.put(x, y, fmt::format("[{}] ", cell.mode), Ink::faint);
  canvas.put(name_x, y, fitted_name(cell, width - (name_x - x)), ink);
}

void RowColumns::draw(Canvas& canvas, int y, const TableLine& line, const profile::Table& totals) const {
  for (const Column& column : columns_) {
    if (column.key()) {
      const int indent = 2 * static_cast<int>(line.level);
      draw_key(canvas, column.x + indent, y, column.width - indent, line,
               nested_keys_.empty() ? *column.key() : nested_keys_[line.level]);
      continue;
    }
    const Metric metric = std::get<Metric>(column.source);
    const uint64_t value = (*line.measures)[column.member].get(metric);
    if (text::is_count(metric)) {
      canvas.put(column.x, y, fmt::format("{:>{}}", text::count_text(metric, value), column.width));
      continue;
    }
    const double percent = text::percent_of(*line.measures, metric, totals, column.member);
    const Ink ink = value ? ink_of_percent(percent) : Ink::faint;
    canvas.put(column.x, y, fmt::format("{:>{}.2f}%", percent, column.width - 1), ink);
    if (&column == &columns_.front()) canvas.put_bar(marker_width, y, bar_width_, percent / 100, ink);
  }
}

}  // namespace sonde::tui
