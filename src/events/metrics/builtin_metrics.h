// The metrics that need no JSON files.
#pragma once
#include "events/catalog.h"
#include "events/metrics/formula.h"

namespace sonde::events {

// Rates and ratios of generic events, which `stat` shows wherever their events were counted.
std::vector<Metric> common_metrics();
Formula common_formula(const Metric& common);

// The top levels of topdown analysis, for each core PMU whose own events in sysfs allow them.
std::vector<Metric> topdown_metrics(Catalog& catalog);
// The group "smi", on a CPU that counts its system management interrupts.
std::vector<Metric> smi_metrics(Catalog& catalog);

}  // namespace sonde::events
