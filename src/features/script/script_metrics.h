// The field `metric`: ratios of the counts that one sample read from its group.
#pragma once
#include "events/metrics/metrics.h"
#include "perfdata/event_table.h"

namespace sonde::features {

class ScriptMetrics {
 public:
  explicit ScriptMetrics(const perfdata::EventTable& recorded);

  void add(uint32_t event, uint64_t count) { counts_[event] = static_cast<double>(count); }
  // The text of each metric whose events were all added since the last call.
  std::vector<std::string> take_lines();

 private:
  std::vector<events::BoundMetric> metrics_;
  std::vector<double> counts_;  // By event. NaN for one that the sample lacks.
};

}  // namespace sonde::features
