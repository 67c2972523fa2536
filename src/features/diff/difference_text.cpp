#include "features/diff/difference_text.h"

#include <fmt/format.h>

#include "base/separated.h"
#include "base/text.h"
#include "cli/quantity_text.h"

namespace sonde::features {
namespace {

using ComparisonKind = Comparison::Kind;

std::string change_text(const DifferenceTable& table, uint64_t before, uint64_t after) {
  return after >= before ? "+" + amount_text(table, after - before) : "-" + amount_text(table, before - after);
}

class DifferencePrinter {
 public:
  DifferencePrinter(const DifferenceTable& table, const DifferenceStyle& style) : table_(table), style_(style) {
    const size_t sides = table.totals.size();
    add_baseline_columns();
    for (size_t side = 1; side < sides; ++side) add_comparison_columns(side);
    add("Before", 0, 0, [this](const DifferenceRow& row) { return amount_text(table_, row.sides[0].period); });
    for (size_t side = 1; side < sides; ++side) add_amount_columns(side);
    for (size_t key = 0; key < table.headings.size(); ++key) {
      add(table.headings[key], std::nullopt, 0, [key](const DifferenceRow& row) { return row.cells[key]; });
    }
  }

  void print(Output& out) const {
    if (!style_.quiet) print_headings(out);
    for (size_t row = 0; row < table_.rows.size(); ++row) {
      std::string line = has_separator() ? "" : "  ";
      for (const TextColumn& column : columns_) {
        const std::string& cell = column.cells[row];
        const bool is_last = &column == &columns_.back();
        const std::string padding(is_last ? 0 : column.width - cell.size(), ' ');
        line.append(column.is_figure && !has_separator() ? padding + cell : cell + padding);
        line.append(is_last ? "" : gap());
      }
      out.line(line);
    }
  }

 private:
  struct TextColumn {
    std::string heading;
    size_t width;
    bool is_figure;
    std::vector<std::string> cells;
  };

  bool has_separator() const { return !style_.separator.empty(); }
  std::string_view gap() const { return has_separator() ? std::string_view(style_.separator) : "  "; }

  void add(std::string heading, std::optional<size_t> side, size_t min_width,
           const std::function<std::string(const DifferenceRow&)>& text) {
    if (side && table_.totals.size() > 2) heading += fmt::format("/{}", *side);
    TextColumn column{heading, std::max(min_width, heading.size()), side.has_value()};
    column.cells.reserve(table_.rows.size());
    for (const DifferenceRow& row : table_.rows) {
      std::string& cell = column.cells.emplace_back(text(row));
      if (!side) hide_separator(cell, style_.separator);
      column.width = std::max(column.width, cell.size());
    }
    columns_.push_back(std::move(column));
  }

  void add_baseline_columns() {
    add("Baseline", 0, 0, [this](const DifferenceRow& row) {
      return row.sides[0].samples ? fmt::format("{:.2f}{}", table_.percent(row, 0), has_separator() ? "" : "%") : "";
    });
    if (style_.periods)
      add("Base period", 0, 14, [](const DifferenceRow& row) { return fmt::to_string(row.sides[0].period); });
  }

  void add_comparison_columns(size_t side) {
    constexpr std::string_view headings[] = {"Delta", "Delta Abs", "Ratio", "Weighted diff"};
    const ComparisonKind kind = style_.comparison.kind;
    const bool is_share = kind == ComparisonKind::delta || kind == ComparisonKind::delta_abs;
    const auto where_sampled = [side](auto text) {
      return [side, text](const DifferenceRow& row) { return row.sides[side].samples ? text(row) : std::string(); };
    };
    add(std::string(headings[static_cast<size_t>(kind)]), side, is_share ? 7 : 14,
        where_sampled([&](const DifferenceRow& row) -> std::string {
          const std::optional<double> value = style_.comparison.of(table_, row, side);
          if (!value) return "N/A";
          if (is_share) return fmt::format("{:+.2f}%", *value);
          return fmt::format("{:.{}f}", *value, kind == ComparisonKind::ratio ? 6 : 0);
        }));
    if (style_.formulas)
      add("Formula", side, 70, where_sampled([&](const DifferenceRow& row) { return formula(row, side); }));
    if (style_.periods) {
      add("Period", side, 14,
          where_sampled([side](const DifferenceRow& row) { return fmt::to_string(row.sides[side].period); }));
    }
  }

  std::string formula(const DifferenceRow& row, size_t side) const {
    const Comparison& how = style_.comparison;
    const uint64_t before = row.sides[0].period, after = row.sides[side].period;
    if (how.kind == ComparisonKind::ratio) return fmt::format("{} / {}", after, before);
    if (how.kind == ComparisonKind::weighted)
      return fmt::format("({} * {}) - ({} * {})", after, how.new_weight, before, how.old_weight);
    return fmt::format("({} * 100 / {}) - ({} * 100 / {})", after, table_.wholes[side].period, before,
                       table_.wholes[0].period);
  }

  void add_amount_columns(size_t side) {
    add("After", side, 0, [&](const DifferenceRow& row) { return amount_text(table_, row.sides[side].period); });
    add("Change", side, 0,
        [&](const DifferenceRow& row) { return change_text(table_, row.sides[0].period, row.sides[side].period); });
    add("Noise", side, 0,
        [side](const DifferenceRow& row) { return is_within_noise(row.sides[0], row.sides[side]) ? "~" : ""; });
  }

  void print_headings(Output& out) const {
    out.print("# Event '{}'\n#\n", printable(table_.event));
    if (!style_.files.empty()) {
      out.line("# Data files:");
      for (size_t i = 0; i < style_.files.size(); ++i)
        out.print("#  [{}] {} {}\n", i, printable(style_.files[i]), i == 0 ? "(Baseline)" : "");
      out.line("#");
    }
    const profile::Measured& before = table_.totals.front();
    for (const profile::Measured& after : std::span(table_.totals).subspan(1)) {
      const double ratio = static_cast<double>(after.period) / static_cast<double>(before.period);
      out.print("# Total: {} -> {}{}{}\n", amount_text(table_, before.period), amount_text(table_, after.period),
                before.period ? fmt::format(" ({:+.2f}%)", 100 * (ratio - 1)) : "",
                is_within_noise(before, after) ? " ~" : "");
    }
    out.line("# ~ marks a change that is within sampling noise\n#");

    std::string headings = "# ", rules = "# ";
    for (const TextColumn& column : columns_) {
      const std::string_view before_column = &column == &columns_.front() ? "" : gap();
      headings += fmt::format(fmt::runtime(column.is_figure ? "{}{:>{}}" : "{}{:<{}}"), before_column, column.heading,
                              column.width);
      rules.append(before_column).append(column.width, '.');
    }
    out.line(headings);
    if (!has_separator()) out.print("{}\n#\n", rules);
  }

  const DifferenceTable& table_;
  const DifferenceStyle& style_;
  std::vector<TextColumn> columns_;
};

}  // namespace

std::string amount_text(const DifferenceTable& table, uint64_t period) {
  if (table.unit == profile::StackUnit::bytes) return size_text(static_cast<double>(period));
  return table.unit == profile::StackUnit::nanoseconds ? fmt::format("{:.2f}ms", static_cast<double>(period) / 1e6)
                                                       : fmt::to_string(period);
}

void print_difference(Output& out, const DifferenceTable& table, const DifferenceStyle& style) {
  DifferencePrinter(table, style).print(out);
}

}  // namespace sonde::features
