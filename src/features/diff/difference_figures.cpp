// What is worked out from a table of differences.
#include "features/diff/difference.h"

namespace sonde::features {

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
  const auto percent_of = [&](profile::Measured before, profile::Measured after) {
    const double growth = static_cast<double>(after.period) - static_cast<double>(before.period);
    return 100 * growth / static_cast<double>(std::max<uint64_t>(table.totals[0].period, 1));
  };
  const auto has_grown = [&](profile::Measured before, profile::Measured after) {
    return percent_of(before, after) > limit_percent && !profile::is_within_noise(before, after);
  };
  const auto with_lost = [&](profile::Measured seen, size_t side) {
    return profile::Measured{seen.samples + table.lost[side].samples, seen.period + table.lost[side].period,
                             seen.usual_period};
  };
  const auto weigh = [&](const DifferenceRow* row, std::span<const profile::Measured> sides) {
    using enum Regression::Verdict;
    for (size_t side = 1; side < sides.size(); ++side) {
      const double percent = percent_of(sides[0], sides[side]);
      if (has_grown(with_lost(sides[0], 0), sides[side])) {
        found.push_back({row, side, percent, certain});
      } else if (has_grown(sides[0], with_lost(sides[side], side))) {
        found.push_back({row, side, percent, depends_on_lost});
      } else if (percent > limit_percent) {
        found.push_back({row, side, percent, within_noise});
      }
    }
  };
  weigh(nullptr, table.totals);
  if (!table.has_like_rows) return found;
  for (const DifferenceRow& row : table.rows) weigh(&row, row.sides);
  return found;
}

}  // namespace sonde::features
