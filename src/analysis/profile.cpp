#include "analysis/profile.h"

namespace sonde::analysis {

Measure& Measure::operator+=(const Measure& more) {
  self += more.self;
  with_children += more.with_children;
  kernel_period += more.kernel_period;
  user_period += more.user_period;
  return *this;
}

uint64_t Measure::get(Metric metric) const {
  switch (metric) {
    case Metric::children:
      return with_children.period;
    case Metric::children_latency:
      return with_children.latency;
    case Metric::latency:
      return self.latency;
    case Metric::kernel:
      return kernel_period;
    case Metric::user:
      return user_period;
    case Metric::samples:
      return self.samples;
    default:
      return self.period;
  }
}

int compare_rows(const Measures& a, std::span<const uint32_t> a_cells, const Measures& b,
                 std::span<const uint32_t> b_cells, const Layout& layout) {
  for (const Column& column : layout.order) {
    if (const size_t* key = std::get_if<size_t>(&column)) {
      if (*key < a_cells.size() && a_cells[*key] != b_cells[*key]) return a_cells[*key] < b_cells[*key] ? -1 : 1;
      continue;
    }
    for (size_t i = 0; i < a.size(); ++i) {
      const uint64_t first = a[i].get(std::get<Metric>(column)), second = b[i].get(std::get<Metric>(column));
      if (first != second) return first > second ? -1 : 1;
    }
  }
  return 0;
}

}  // namespace sonde::analysis
