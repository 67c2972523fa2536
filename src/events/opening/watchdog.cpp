#include "events/opening/watchdog.h"

#include <algorithm>
#include <cerrno>

#include "events/generic_events.h"
#include "events/opening/open_event.h"
#include "kernel/machine.h"

namespace sonde::events {

bool is_watchdog_on(kernel::Kernel& kernel) { return kernel::read_sysctl(kernel, "nmi_watchdog").value_or(0) != 0; }

// The group is opened once more, with an event like the watchdog's as a further member.
bool is_crowded_out_by_watchdog(kernel::Kernel& kernel, PmuSet& pmus, std::span<const OpenedEvent> group) {
  constexpr int always_fitting = 2;
  const auto takes_counter = [](const OpenedEvent& event) { return event.is_core && !event.counters.empty(); };
  if (std::ranges::count_if(group, takes_counter) <= always_fitting || !is_watchdog_on(kernel)) return false;

  const OpenedEvent& core = *std::ranges::find_if(group, takes_counter);
  kernel::EventTarget place{.tid = core.counters.front().tid, .cpu = core.counters.front().cpu};
  std::vector<UniqueFd> copy;
  for (const OpenedEvent& event : group) {
    if (event.counters.empty()) continue;
    auto fd = open_event(kernel, pmus, event.attr, place);
    if (!fd) return false;
    copy.push_back(*std::move(fd));
    place.leader_fd = copy.front().get();
  }
  perfdata::Attr watchdog{.type = perfdata::event_type::hardware, .config = hardware_event::cycles};
  const Pmu* pmu = pmus.cores().size() > 1 ? pmus.find(core.pmu) : nullptr;
  if (pmu) watchdog.config |= uint64_t{pmu->type()} << extended_type_shift;
  watchdog.exclude_kernel = core.attr.exclude_kernel;
  watchdog.exclude_guest = core.attr.exclude_guest;
  watchdog.inherit = core.attr.inherit;
  watchdog.use_clockid = core.attr.use_clockid;
  watchdog.clockid = core.attr.clockid;
  watchdog.size = perfdata::smallest_attr_size(watchdog);
  const auto beside = open_event(kernel, pmus, watchdog, place);
  return !beside && beside.error() == EINVAL;
}

}  // namespace sonde::events
