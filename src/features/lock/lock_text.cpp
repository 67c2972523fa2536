#include "features/lock/lock_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/separated.h"

namespace sonde::features {
namespace {

using LockRowsBy = LockQuery::By;

// One lock has both readers and writers.
std::string_view type_text(const LockRow& row, LockRowsBy by) {
  const std::string_view name = lock_type_name(row.type);
  return by == LockRowsBy::address ? name.substr(0, name.find(':')) : name;
}

void print_separated_waits(Output& out, std::span<const LockRow> rows, LockRowsBy by, const LockStyle& style) {
  const std::string gap = style.separator + " ";
  std::vector<std::string> cells;
  if (!style.quiet) {
    for (const LockFigure* figure : style.figures) cells.emplace_back(figure->heading);
    if (by == LockRowsBy::caller) cells.insert(cells.end(), {"type", "caller"});
    if (by == LockRowsBy::caller && style.stacks) cells.emplace_back("stacktrace");
    if (by == LockRowsBy::thread) cells.insert(cells.end(), {"pid", "comm"});
    if (by == LockRowsBy::address) cells.insert(cells.end(), {"address", "symbol", "type"});
    if (by == LockRowsBy::cgroup) cells.emplace_back("cgroup");
    out.print("# output: {}\n", fmt::join(cells, gap));
  }
  for (const LockRow& row : rows) {
    cells.clear();
    for (const LockFigure* figure : style.figures) cells.push_back(fmt::to_string(figure->of(row)));
    const std::string type(type_text(row, by));
    const std::string& name = row.name;
    if (by == LockRowsBy::caller) cells.insert(cells.end(), {type, name});
    if (by == LockRowsBy::caller && style.stacks) cells.push_back(fmt::to_string(fmt::join(row.stack, ": ")));
    if (by == LockRowsBy::thread) cells.insert(cells.end(), {fmt::to_string(static_cast<int32_t>(row.id)), name});
    if (by == LockRowsBy::address) cells.insert(cells.end(), {fmt::format("{:x}", row.id), name, type});
    if (by == LockRowsBy::cgroup) cells.push_back(name);
    for (std::string& cell : cells) hide_separator(cell, style.separator);
    out.print("{}\n", fmt::join(cells, gap));
  }
}

}  // namespace

std::string wait_text(uint64_t nanoseconds) {
  constexpr std::pair<double, std::string_view> units[] = {
      {3600e9, "h "}, {60e9, "m "}, {1e9, "s "}, {1e6, "ms"}, {1e3, "us"}};
  const auto time = static_cast<double>(nanoseconds);
  for (const auto& [size, unit] : units) {
    if (time >= size) return fmt::format("{:.2f} {}", time / size, unit);
  }
  return fmt::format("{} ns", nanoseconds);
}

std::span<const LockFigure> lock_figures() {
  static constexpr LockFigure figures[] = {
      {"contended", "contended", [](const LockRow& row) { return row.count; }, false},
      {"wait_total", "total wait", [](const LockRow& row) { return row.total; }},
      {"wait_max", "max wait", [](const LockRow& row) { return row.longest; }},
      {"wait_min", "min wait", [](const LockRow& row) { return row.shortest; }},
      {"avg_wait", "avg wait", [](const LockRow& row) { return row.total / row.count; }},
  };
  return figures;
}

void print_lock_waits(Output& out, std::span<const LockRow> rows, LockRowsBy by, const LockStyle& style) {
  if (!style.separator.empty()) return print_separated_waits(out, rows, by, style);
  const auto print_cell = [&](const LockFigure* figure, std::string_view text) {
    out.print("{:>{}} ", text, figure->is_time ? 12 : 10);
  };
  if (!style.quiet) {
    constexpr std::string_view headings[] = {"        type   caller", "         pid   comm",
                                             "           address   symbol", "  cgroup"};
    for (const LockFigure* figure : style.figures) print_cell(figure, figure->heading);
    out.print("{}\n\n", headings[static_cast<size_t>(by)]);
  }
  for (const LockRow& row : rows) {
    for (const LockFigure* figure : style.figures)
      print_cell(figure, figure->is_time ? wait_text(figure->of(row)) : fmt::to_string(figure->of(row)));
    const std::string_view type = type_text(row, by);
    if (by == LockRowsBy::caller) out.print("  {:>10}   {}\n", type, row.name);
    if (by == LockRowsBy::thread) out.print("  {:>10}   {}\n", static_cast<int32_t>(row.id), row.name);
    if (by == LockRowsBy::address) out.print("  {:016x}   {} ({})\n", row.id, row.name, type);
    if (by == LockRowsBy::cgroup) out.print("  {}\n", row.name);
    if (!style.stacks) continue;
    for (const std::string& frame : row.stack) out.print("\t\t\t{}\n", frame);
  }
}

}  // namespace sonde::features
