#include "profile/tables/tables.h"

namespace sonde::profile {

Measure& Measure::operator+=(const Measure& more) {
  self += more.self;
  with_children += more.with_children;
  kernel_period += more.kernel_period;
  user_period += more.user_period;
  return *this;
}

uint64_t Measure::get(Metric metric) const {
  switch (metric) {
    case Metric::allocations:
      return with_children.samples;
    case Metric::children:
    case Metric::bytes:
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

}  // namespace sonde::profile
