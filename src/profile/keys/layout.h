// Which columns a report has, and what its rows are sorted by: the meaning of --sort and --fields.
#pragma once
#include <variant>

#include "profile/keys/sort_key.h"

namespace sonde::profile {

enum class Metric { overhead, children, latency, children_latency, kernel, user, samples, period, bytes, allocations };

inline bool is_of_heap(Metric metric) { return metric == Metric::bytes || metric == Metric::allocations; }

using Column = std::variant<Metric, size_t>;  // The number is an index into Layout::keys.

struct Layout {
  std::vector<SortKey> keys;
  std::vector<Column> shown;
  std::vector<Column> order;
  size_t leading_member = 0;  // The event of a group whose figures order the rows.

  // The events of a table of `count`, in the order in which their figures are compared.
  size_t member_at(size_t place, size_t count) const {
    if (leading_member >= count || place > leading_member) return place;
    return place == 0 ? leading_member : place - 1;
  }

  bool has(Metric metric) const { return std::ranges::count(order, Column(metric)) > 0; }
  bool has_children() const { return has(Metric::children) || has(Metric::children_latency); }
  bool has_latency() const { return has(Metric::latency) || has(Metric::children_latency); }
  bool has_tallies() const {
    return std::ranges::any_of(keys, [](const SortKey& key) { return key.tally.has_value(); });
  }
  std::optional<size_t> find_key(std::string_view name) const;
};

struct LayoutRequest {
  std::string sort;    // As typed. A leading '+' adds to the default.
  std::string fields;  // Likewise.
  std::string default_sort;
  bool children = false;
  enum class Latency { unknown, shown, first } latency = Latency::unknown;
  bool cpu_utilization = false;
  bool samples = false;
  bool period = false;
  bool parent = false;
  size_t leading_member = 0;
  KeyOptions key_options;
};

Result<Layout> make_layout(const LayoutRequest& request, resolve::Recording& recording, Notes& notes);

}  // namespace sonde::profile
