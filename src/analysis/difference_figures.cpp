// What is worked out from a table of differences.
#include "analysis/difference.h"

namespace sonde::analysis {

double DifferenceTable::percent(const DifferenceRow& row, size_t side) const {
  const auto whole = static_cast<double>(wholes[side].period);
  return whole > 0 ? 100 * static_cast<double>(row.sides[side].period) / whole : 0;
}

std::optional<double> Comparison::of(const DifferenceTable& table, const DifferenceRow& row, size_t side) const {
  if (row.sides[side].samples == 0) return std::nullopt;
  if (kind == Kind::delta || kind == Kind::delta_abs) return table.percent(row, side) - table.percent(row, 0);
  const auto before = static_cast<double>(row.sides[0].period), after = static_cast<double>(row.sides[side].period);
  if (before == 0) return std::nullopt;
  if (kind == Kind::ratio) return after / before;
  return after * static_cast<double>(new_weight) - before * static_cast<double>(old_weight);
}

void sort_difference(DifferenceTable& table, const Comparison& comparison, size_t side) {
  const auto rank = [&](const DifferenceRow& row) {
    const double value = side == 0 ? 0 : comparison.of(table, row, side).value_or(0);
    return std::tuple(row.sides[side].samples > 0,
                      comparison.kind == Comparison::Kind::delta_abs ? std::abs(value) : value, row.sides[0].period,
                      row.sides.back().period);
  };
  std::ranges::stable_sort(table.rows, std::greater(), rank);
}

std::vector<Regression> find_growth(const DifferenceTable& table, double limit_percent) {
  std::vector<Regression> found;
  const auto weigh = [&](const DifferenceRow* row, std::span<const Measured> sides) {
    for (size_t side = 1; side < sides.size(); ++side) {
      const double growth = static_cast<double>(sides[side].period) - static_cast<double>(sides[0].period);
      const double percent = 100 * growth / static_cast<double>(std::max<uint64_t>(table.totals[0].period, 1));
      if (percent > limit_percent) found.push_back({row, side, percent, !is_within_noise(sides[0], sides[side])});
    }
  };
  weigh(nullptr, table.totals);
  for (const DifferenceRow& row : table.rows) weigh(&row, row.sides);
  return found;
}

}  // namespace sonde::analysis
