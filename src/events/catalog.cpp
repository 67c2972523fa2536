#include "events/catalog.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "kernel/machine.h"

namespace sonde::events {
namespace {

std::vector<std::string> entries_matching(kernel::Kernel& kernel, const std::string& folder, std::string_view pattern) {
  if (pattern.find_first_of("*?[") == std::string_view::npos) return {std::string(pattern)};
  auto names = kernel::names_in(kernel, folder);
  // Control files lie beside the folders of events.
  std::erase_if(names,
                [&](auto& name) { return name == "enable" || name == "filter" || !matches_glob(pattern, name); });
  return names;
}

Result<const Pmu*> find_core_of_type(PmuSet& pmus, const std::string& type) {
  std::vector<std::string> names;
  for (const Pmu* pmu : pmus.cores()) {
    if (pmu->answers_to(type) || pmu->answers_to("cpu_" + type)) return pmu;
    names.push_back(pmu->name());
  }
  return fail_usage(fmt::format("there are no CPUs of type '{}'", type),
                    names.empty() ? "this machine has no core PMU" : fmt::format("it has {}", fmt::join(names, ", ")));
}

}  // namespace

Result<Catalog> Catalog::open(kernel::Kernel& kernel, const Selection& selection) {
  if (kernel.is_replay() && !kernel.list_folder(std::string(pmu_folder))) {
    return fail("SYSFS_PATH is not a copy of /sys", "it has no directory bus/event_source/devices",
                "unset it to use this machine's own events");
  }
  Catalog catalog(kernel);
  const char* from_environment = std::getenv("SONDE_EVENTS_DIR");
  const std::string folder =
      selection.json_folder.empty() && from_environment ? from_environment : selection.json_folder;
  if (!folder.empty()) catalog.vendor_ = SONDE_TRY(load_vendor_definitions(kernel, folder));
  if (!selection.cpu_type.empty())
    catalog.chosen_core_ = SONDE_TRY(find_core_of_type(catalog.pmus_, selection.cpu_type));
  return catalog;
}

const VendorDefinitions& Catalog::vendor() const {
  if (vendor_) return *vendor_;
  Result<VendorDefinitions> found = pmus_.cores().empty() ? VendorDefinitions() : find_vendor_definitions(kernel_);
  if (!found) why_no_vendor_ = found.error();
  return vendor_.emplace(std::move(found).value_or(VendorDefinitions()));
}

const Error* Catalog::why_no_vendor() const {
  vendor();
  return why_no_vendor_ ? &*why_no_vendor_ : nullptr;
}

std::vector<const Pmu*> Catalog::chosen_cores() { return chosen_core_ ? std::vector{chosen_core_} : pmus_.cores(); }

bool Catalog::is_for(const VendorEvent& event, const Pmu& pmu) {
  return event.pmu.empty() ? pmu.is_core() : pmu.answers_to(event.pmu);
}

std::optional<Alias> Catalog::find_alias(const Pmu& pmu, std::string_view name) const {
  if (auto alias = pmu.alias(name)) return alias;
  for (const VendorEvent& event : vendor().events) {
    if (equals_ignoring_case(event.alias.name, name) && is_for(event, pmu)) return event.alias;
  }
  return std::nullopt;
}

std::vector<std::string> Catalog::alias_names(const Pmu& pmu) const {
  std::vector<std::string> names = pmu.alias_names();
  for (const VendorEvent& event : vendor().events) {
    if (is_for(event, pmu)) names.push_back(event.alias.name);
  }
  return names;
}

Result<std::string> Catalog::tracepoint_folder() {
  if (tracefs_.empty()) tracefs_ = SONDE_TRY(kernel::find_tracefs(kernel_));
  return tracefs_ + "/events";
}

Result<std::vector<std::string>> Catalog::tracepoint_names(std::string_view system, std::string_view event) {
  const std::string folder = SONDE_TRY(tracepoint_folder());
  std::vector<std::string> names;
  for (const std::string& each_system : entries_matching(kernel_, folder, system)) {
    for (const std::string& each : entries_matching(kernel_, fmt::format("{}/{}", folder, each_system), event)) {
      names.push_back(fmt::format("{}:{}", each_system, each));
    }
  }
  return names;
}

Result<std::vector<Tracepoint>> Catalog::find_tracepoints(std::string_view system, std::string_view event) {
  std::vector<Tracepoint> found;
  for (const std::string& name : SONDE_TRY(tracepoint_names(system, event))) {
    const auto text = read_tracepoint_file(name, "id");
    if (!text && text.error() == EACCES) {
      return fail(fmt::format("cannot use the tracepoint {}", name),
                  fmt::format("this user may not read its files in {}", tracefs_),
                  fmt::format("run as root, or have root run: mount -o remount,gid=YOUR_GROUP {}", tracefs_));
    }
    if (const auto id = parse_unsigned(trim(text.value_or("")))) found.push_back({name, *id});
  }
  return found;
}

kernel::SysResult<std::string> Catalog::read_tracepoint_file(std::string_view name, std::string_view file) {
  const std::string_view system = take_until(name, ':');
  return kernel_.read_file(fmt::format("{}/events/{}/{}/{}", tracefs_, system, name, file));
}

std::string why_no_counters(kernel::Kernel& kernel) {
  // Reading /proc/cpuinfo would cost a short command much of its time, and the CPU's flags are here too. Feature 0x9f
  // is the one that /proc/cpuinfo calls "hypervisor".
  const std::string features = kernel.read_file("/sys/devices/system/cpu/modalias").value_or("");
  if (features.starts_with("cpu:type:x86") && features.find(",009F") != std::string::npos) {
    return "this virtual machine has no hardware counters, as its host gives it no PMU";
  }
  return "this machine has no hardware counters, as the kernel found no PMU in its CPU";
}

}  // namespace sonde::events
