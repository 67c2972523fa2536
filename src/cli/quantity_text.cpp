#include "cli/quantity_text.h"

#include <span>

#include <fmt/format.h>

namespace sonde {
namespace {

// With three digits, except in the smallest unit, which has no fractions.
std::string in_fitting_unit(double amount, double step, std::span<const std::string_view> units) {
  size_t unit = 0;
  for (; amount >= 999.5 && unit + 1 < units.size(); ++unit) amount /= step;
  const int decimals = unit == 0 || amount >= 99.95 ? 0 : amount >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", amount, decimals, units[unit]);
}

}  // namespace

std::string size_text(double bytes) {
  constexpr std::string_view units[] = {"B", "KB", "MB", "GB", "TB"};
  return in_fitting_unit(bytes, 1024, units);
}

std::string duration_text(double nanoseconds) {
  constexpr std::string_view units[] = {"ns", "us", "ms", "s"};
  return in_fitting_unit(nanoseconds, 1000, units);
}

}  // namespace sonde
