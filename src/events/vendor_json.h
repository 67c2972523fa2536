// Events and metrics from a folder of JSON files in the form that perf's sources and the CPU vendors publish.
#pragma once
#include "events/pmu.h"

namespace sonde::events {

struct VendorEvent {
  std::string pmu;  // A pattern. Empty for every core PMU.
  Alias alias;
};

struct Metric {
  std::string name;
  std::string formula;
  std::string description;
  std::vector<std::string> groups;
  std::string pmu;  // On a hybrid machine, the core PMU that it is for.
  std::string unit;
  double scale = 1;
};

struct VendorDefinitions {
  std::vector<VendorEvent> events;
  std::vector<Metric> metrics;
};

// `folder` holds one CPU model's files, or a mapfile.csv that says which subfolder is for this CPU.
Result<VendorDefinitions> load_vendor_definitions(kernel::Kernel& kernel, const std::string& folder);

// The pattern is as in mapfile.csv: "GenuineIntel-6-(97|9A)", or the MIDR register on arm64.
bool is_cpu_model(kernel::Kernel& kernel, std::string_view pattern);

}  // namespace sonde::events
