#include "base/suggest.h"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"

namespace sonde {
namespace {

// Insertions, deletions, substitutions and swaps of neighbours each cost one.
size_t typing_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1), old(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string> nearest_names(std::string_view typed, std::span<const std::string> known) {
  const std::string wanted = lower_case(typed);
  const size_t tolerance = std::clamp<size_t>(wanted.size() / 3, 1, 4);
  std::vector<std::pair<size_t, std::string>> close;
  for (const std::string& name : known) {
    const std::string candidate = lower_case(name);
    size_t distance = typing_distance(wanted, candidate);
    if (wanted.size() > 3 && candidate.find(wanted) != std::string::npos) distance = std::min(distance, tolerance);
    if (distance <= tolerance) close.emplace_back(distance, name);
  }
  std::ranges::sort(close);
  close.erase(std::unique(close.begin(), close.end()), close.end());

  std::vector<std::string> names;
  for (const auto& [distance, name] : close) {
    if (names.size() < 3 && distance == close.front().first) names.push_back(name);
  }
  return names;
}

std::string did_you_mean(std::string_view typed, std::span<const std::string> known, std::string otherwise) {
  const std::vector<std::string> names = nearest_names(typed, known);
  if (names.empty()) return otherwise;
  return fmt::format("did you mean '{}'?", fmt::join(names, "' or '"));
}

}  // namespace sonde
