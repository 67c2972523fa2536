// Events and metrics from a folder of JSON files in the form that perf's sources and the CPU vendors publish.
#pragma once
#include "events/pmu.h"

namespace sonde::events {

struct VendorEvent {
  std::string pmu;  // A pattern. Empty for every core PMU.
  Alias alias;
  std::optional<double> retirement_latency;  // In cycles: the mean that the vendor measured.
};

struct Metric {
  // When its events must not be a group, which would never get the counters or would count wrongly.
  enum class Ungrouped { never, always, with_watchdog, with_smt };

  std::string name;
  std::string formula;
  std::string description;
  std::vector<std::string> groups;
  std::string pmu;  // On a hybrid machine, the core PMU that it is for.
  std::string unit;
  double scale = 1;
  Ungrouped ungrouped = Ungrouped::never;
};

struct VendorDefinitions {
  std::vector<VendorEvent> events;
  std::vector<Metric> metrics;
};

// `folder` holds one CPU model's files, or a mapfile.csv that says which subfolder is for this CPU.
Result<VendorDefinitions> load_vendor_definitions(kernel::Kernel& kernel, const std::string& folder);

// From the first of the usual places that has this CPU's. The error says how to get them.
Result<VendorDefinitions> find_vendor_definitions(kernel::Kernel& kernel);

// The pattern is as in mapfile.csv: "GenuineIntel-6-(97|9A)", or on arm64 the MIDR register, which also
// stands for the later revisions of that core.
bool is_cpu_model(kernel::Kernel& kernel, std::string_view pattern);

}  // namespace sonde::events
