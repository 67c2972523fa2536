#include "features/script/script_metrics.h"

#include <cmath>

#include <fmt/format.h>

namespace sonde::features {

ScriptMetrics::ScriptMetrics(const perfdata::EventTable& recorded) : counts_(recorded.size(), NAN) {
  events::Plan plan(recorded.size());
  for (uint32_t event = 0; event < plan.size(); ++event) plan[event].attr = recorded[event].attr;
  metrics_ = events::bind_common_metrics(plan, true);
}

std::vector<std::string> ScriptMetrics::take_lines() {
  std::vector<std::string> lines;
  for (const events::BoundMetric& metric : metrics_) {
    std::vector<events::Formula::Operand> operands;
    for (const std::vector<size_t>& candidates : metric.operands) {
      const auto counted =
          std::ranges::find_if(candidates, [this](size_t event) { return !std::isnan(counts_[event]); });
      operands.push_back({counted == candidates.end() ? NAN : counts_[*counted]});
    }
    const double value = metric.formula.evaluate(operands) * metric.scale;
    if (!std::isnan(value)) lines.push_back(fmt::format("\tmetric: {:8.2f} {}\n", value, metric.label));
  }
  std::ranges::fill(counts_, NAN);
  return lines;
}

}  // namespace sonde::features
