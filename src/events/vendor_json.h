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

// As mapfile.csv spells it: "GenuineIntel-6-8F-8", or the MIDR register on arm64.
std::string cpu_identifier(kernel::Kernel& kernel);

}  // namespace sonde::events
