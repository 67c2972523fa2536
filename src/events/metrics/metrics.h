// From the names of metrics to the events that they need, and from a plan's events to each metric's operands.
#pragma once
#include "events/catalog.h"
#include "events/metrics/formula.h"
#include "events/plan.h"

namespace sonde::events {

// Those of the JSON files, then the built-in ones whose names they leave free.
std::vector<Metric> available_metrics(Catalog& catalog);

struct RequestedMetric {
  Metric metric;
  Formula formula;
  std::vector<size_t> positions;  // For each of the formula's events, which written event it is.
};

// Where the counts of a metric come from.
struct MetricTargets {
  Targets targets;
  bool splits_cores = false;  // A row can hold less than all that ran on a core, as under -A or with cgroups.
  bool groups = true;         // A metric's events are counted together.
  bool shares_events = true;  // Metrics that need the same events use the same counters.
};

// `names` are of metrics or groups, in any letter case. Adds their events to the selection, each metric's in one weak
// group, so that its ratio is of the same stretch of time. A group does without the metrics that cannot be computed.
Result<std::vector<RequestedMetric>> request_metrics(Catalog& catalog, std::span<const Metric> known,
                                                     std::span<const std::string> names, const MetricTargets& where,
                                                     Selection& selection, Notes& notes);

// A metric for one core type in one cgroup.
struct BoundMetric {
  std::string label;  // The unit and the name, as perf joins them.
  std::string pmu;    // Set only if the same metric is also there for another core type.
  double scale = 1;
  Formula formula;
  // For each of the formula's events, those of the plan whose sum it is. None stands for duration_time.
  std::vector<std::vector<size_t>> operands;
};

// With `merges_cores`, an operand is summed over the core types of a hybrid machine.
std::vector<BoundMetric> bind_metrics(std::span<const RequestedMetric> requested, const Plan& plan, bool merges_cores);

// The common metrics whose events happen to be in the plan.
std::vector<BoundMetric> bind_common_metrics(const Plan& plan, bool merges_cores);

}  // namespace sonde::events
