#include "features/stat/count_layout.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace sonde::features {

PlaceColumn place_column(Aggregation kind) {
  switch (kind) {
    case Aggregation::cpu:
      return {"cpu", "cpu", 6};
    case Aggregation::core:
      return {"core", "core", 18, true};
    case Aggregation::cluster:
      return {"cluster", "cluster", 20, true};
    case Aggregation::cache:
      return {"cache", "cache", 22, true};
    case Aggregation::die:
      return {"die", "die", 12, true};
    case Aggregation::socket:
      return {"socket", "socket", 6, true};
    case Aggregation::node:
      return {"node", "node", 6, true};
    case Aggregation::thread:
      return {"thread", "comm-pid", 28};
    case Aggregation::global:
      break;
  }
  return {};
}

std::string_view missing_count_text(const CountRow& row) {
  using State = CountRow::State;
  return row.state == State::counted ? "" : (row.state == State::not_counted ? "<not counted>" : "<not supported>");
}

std::string interval_time_text(uint64_t time_ns) {
  return fmt::format("{}.{:09}", time_ns / 1'000'000'000, time_ns % 1'000'000'000);
}

double MetricGrid::Line::value(const std::string& title) const {
  const auto found = values.find(title);
  return found == values.end() ? NAN : found->second;
}

MetricGrid make_metric_grid(std::span<const CountRow> rows) {
  MetricGrid grid;
  std::map<std::pair<std::string, std::string>, size_t> line_of_place;
  for (const CountRow& row : rows) {
    for (const MetricValue& metric : row.metrics) {
      const std::string title = metric.pmu.empty() ? metric.label : fmt::format("{} [{}]", metric.label, metric.pmu);
      if (!std::ranges::count(grid.titles, title)) grid.titles.push_back(title);
      const auto [entry, is_new] = line_of_place.try_emplace({row.place, row.cgroup}, grid.lines.size());
      if (is_new) grid.lines.push_back({&row});
      grid.lines[entry->second].values.emplace(title, metric.value);
    }
  }
  return grid;
}

}  // namespace sonde::features
