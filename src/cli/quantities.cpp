#include "cli/quantities.h"

#include <algorithm>

#include "base/text.h"

namespace sonde::cli {
namespace {

struct Quantity {
  double number;
  std::string_view unit;
};

std::optional<Quantity> split_quantity(std::string_view text) {
  text = trim(text);
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::optional<double> number = parse_real(text.substr(0, digits));
  if (!number) return std::nullopt;
  return Quantity{*number, trim(text.substr(digits))};
}

std::optional<uint64_t> scaled_quantity(double number, double scale, double most) {
  const double product = number * scale;
  return product >= 1 && product <= most ? std::optional(static_cast<uint64_t>(product)) : std::nullopt;
}

}  // namespace

std::optional<uint64_t> parse_bytes(std::string_view text) {
  const std::optional<Quantity> size = split_quantity(text);
  if (!size || size->unit.empty()) return std::nullopt;
  const std::string unit = lower_case(size->unit);
  const size_t power = std::string_view("bkmgt").find(unit.front());
  if (power == std::string::npos) return std::nullopt;
  const std::string_view ending = std::string_view(unit).substr(1);
  if (!ending.empty() && (power == 0 || (ending != "b" && ending != "ib"))) return std::nullopt;
  return scaled_quantity(size->number, static_cast<double>(uint64_t{1} << 10 * power), 1e18);
}

std::optional<std::chrono::milliseconds> parse_duration(std::string_view text) {
  const auto time =
      std::chrono::floor<std::chrono::milliseconds>(parse_fine_duration(text).value_or(std::chrono::nanoseconds()));
  return time.count() > 0 ? std::optional(time) : std::nullopt;
}

std::optional<std::chrono::nanoseconds> parse_fine_duration(std::string_view text) {
  constexpr std::pair<std::string_view, double> units[] = {{"ns", 1},     {"us", 1e3},   {"µs", 1e3},
                                                           {"ms", 1e6},   {"s", 1e9},    {"m", 60e9},
                                                           {"min", 60e9}, {"h", 3600e9}, {"d", 86400e9}};
  const std::optional<Quantity> time = split_quantity(text);
  if (!time) return std::nullopt;
  for (const auto& [name, scale] : units) {
    if (!equals_ignoring_case(time->unit, name)) continue;
    if (const auto count = scaled_quantity(time->number, scale, 1e18)) return std::chrono::nanoseconds(*count);
  }
  return std::nullopt;
}

std::optional<double> parse_percent(std::string_view text, double most) {
  if (text.ends_with('%')) text.remove_suffix(1);
  const std::optional<double> percent = parse_real(trim(text));
  return percent && *percent >= 0 && *percent <= most ? percent : std::nullopt;
}

}  // namespace sonde::cli
