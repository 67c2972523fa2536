#include "events/memory_events.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::events {
namespace {

constexpr uint32_t usual_intel_latency = 30;
constexpr uint32_t min_ibs_latency = 128, max_ibs_latency = 2048;

void add_intel_events(const Pmu& pmu, uint32_t latency, std::vector<MemoryEvent>& events) {
  const std::string term = pmu.format("ldlat") ? fmt::format(",ldlat={}", latency) : "";
  const std::string loads = fmt::format("{}/mem-loads{}/", pmu.name(), term);
  // Where it exists, the loads' data is wrong unless this event runs beside them.
  if (pmu.alias("mem-loads-aux")) {
    events.push_back({"ldlat-loads", fmt::format("{{{}/mem-loads-aux/,{}}}:P", pmu.name(), loads), true, false});
  } else if (pmu.alias("mem-loads")) {
    events.push_back({"ldlat-loads", loads + "P", true, false});
  }
  if (pmu.alias("mem-stores")) events.push_back({"ldlat-stores", pmu.name() + "/mem-stores/P", false, true});
}

Result<MemoryEvent> ibs_event(const Pmu& pmu, uint32_t latency) {
  const bool filters = pmu.capability("ldlat") == "1";
  if (latency != 0 && (!filters || latency < min_ibs_latency || latency > max_ibs_latency)) {
    return fail_usage(fmt::format("cannot sample only the loads that take {} cycles", latency),
                      filters ? fmt::format("AMD's IBS takes a latency from {} to {}", min_ibs_latency, max_ibs_latency)
                              : "IBS on this CPU or kernel cannot choose loads by latency",
                      "leave out --ldlat");
  }
  return MemoryEvent{"mem-ldst", filters ? fmt::format("ibs_op/ldlat={}/", latency) : "ibs_op//", true, true};
}

}  // namespace

Result<std::vector<MemoryEvent>> find_memory_events(Catalog& catalog, std::optional<uint32_t> min_latency) {
  std::vector<MemoryEvent> events;
  for (const Pmu* pmu : catalog.chosen_cores())
    add_intel_events(*pmu, min_latency.value_or(usual_intel_latency), events);
  if (const Pmu* ibs = catalog.pmus().find("ibs_op"))
    events.push_back(SONDE_TRY(ibs_event(*ibs, min_latency.value_or(0))));
  if (const auto tracers = catalog.pmus().matching("arm_spe"); !tracers.empty()) {
    events.push_back({"spe-ldst",
                      fmt::format("{}/load_filter=1,store_filter=1,min_latency={}/", tracers.front()->name(),
                                  min_latency.value_or(0)),
                      true, true});
  }
  if (!events.empty()) return events;

  const std::string what = "cannot sample loads and stores";
  const std::string instead = "'sonde record -d -e page-faults' at least shows where memory is first touched";
  if (catalog.pmus().cores().empty()) return fail(what, why_no_counters(catalog.kernel()), instead);
  return fail(what, "that takes Intel's PEBS, AMD's IBS or Arm's SPE, and the kernel offers none here", instead);
}

Result<AccessKinds> parse_access_kinds(std::string_view text) {
  AccessKinds kinds;
  for (const std::string_view kind : split_list(text)) {
    const bool is_load = equals_ignoring_case(kind, "load");
    if (!is_load && !equals_ignoring_case(kind, "store")) return cli::bad_value("it takes load, store or load,store");
    (is_load ? kinds.loads : kinds.stores) = true;
  }
  return kinds;
}

}  // namespace sonde::events
