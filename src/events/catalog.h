// Every source of event names on one machine.
#pragma once
#include "events/pmu.h"
#include "events/settings.h"
#include "events/vendor_json.h"

namespace sonde::events {

struct Tracepoint {
  std::string name;  // "system:event".
  uint64_t id = 0;
};

class Catalog {
 public:
  // Uses the selection's JSON folder and CPU type.
  static Result<Catalog> open(kernel::Kernel& kernel, const Selection& selection);

  kernel::Kernel& kernel() const { return kernel_; }
  PmuSet& pmus() { return pmus_; }
  // Unless a folder is named, they are looked for on first use, as reading them takes longer than a short command.
  const VendorDefinitions& vendor() const;
  const Error* why_no_vendor() const;  // Null if there are some, or the machine has no use for them.

  bool is_hybrid() { return pmus_.cores().size() > 1; }
  // False for the core PMUs that the CPU type leaves out.
  bool is_chosen(const Pmu& pmu) const { return !chosen_core_ || !pmu.is_core() || &pmu == chosen_core_; }
  std::vector<const Pmu*> chosen_cores();

  // From sysfs, or else from the JSON files.
  std::optional<Alias> find_alias(const Pmu& pmu, std::string_view name) const;
  std::vector<std::string> alias_names(const Pmu& pmu) const;
  static bool is_for(const VendorEvent& event, const Pmu& pmu);

  // Both patterns are globs.
  Result<std::vector<std::string>> tracepoint_names(std::string_view system, std::string_view event);
  Result<std::vector<Tracepoint>> find_tracepoints(std::string_view system, std::string_view event);
  // For a name that tracepoint_names has given.
  kernel::SysResult<std::string> read_tracepoint_file(std::string_view name, std::string_view file);

 private:
  explicit Catalog(kernel::Kernel& kernel) : kernel_(kernel), pmus_(kernel) {}
  Result<std::string> tracepoint_folder();

  kernel::Kernel& kernel_;
  mutable PmuSet pmus_;
  mutable std::optional<VendorDefinitions> vendor_;
  mutable std::optional<Error> why_no_vendor_;
  const Pmu* chosen_core_ = nullptr;
  std::string tracefs_;
};

// Such as "this virtual machine has no hardware counters".
std::string why_no_counters(kernel::Kernel& kernel);

}  // namespace sonde::events
