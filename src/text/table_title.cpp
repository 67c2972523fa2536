#include "text/table_title.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "cli/quantity_text.h"

namespace sonde::text {

std::string events_title(const profile::Table& table, const perfdata::EventTable& events) {
  if (table.is_wall_time) return "wall-time";
  std::vector<std::string> names;
  names.reserve(table.events.size());
  for (const uint32_t event : table.events) names.push_back(printable(events[event].name));
  if (table.group_name.empty()) return fmt::to_string(fmt::join(names, ", "));
  return fmt::format("{} {{ {} }}", printable(table.group_name), fmt::join(names, ", "));
}

std::string samples_title(uint64_t samples, const profile::Table& table, const perfdata::EventTable& events) {
  size_t unit = 0;
  for (; samples > 1000 && unit < 3; ++unit) samples /= 1000;
  return fmt::format("Samples: {}{} of event{} '{}'", samples, " KMG"[unit],
                     table.events.size() > 1 || !table.group_name.empty() ? "s" : "", events_title(table, events));
}

std::string heap_totals_text(const perfdata::HeapSummary& heap) {
  using enum perfdata::HeapView;
  const auto size = [&](perfdata::HeapView view) { return size_text(static_cast<double>(heap.bytes(view))); };
  return fmt::format("{} live, {} at the peak, {} allocated", size(live), size(peak), size(allocated));
}

}  // namespace sonde::text
