#include "capture/traces/trace_set.h"

#include <fmt/format.h>

#include "base/text.h"
#include "events/pmu.h"
#include "perfdata/side_band.h"

namespace sonde::capture {
namespace {

// The words of AUXTRACE_INFO, in the order that the file format fixes.
std::vector<uint64_t> trace_info(kernel::Kernel& kernel, const events::OpenedEvent& event, ByteSpan clock_record) {
  constexpr uint64_t intel_pt = 1, arm_spe = 4, own_switches = 2, all_switches = 3;
  const events::Counter& counter = event.counters.front();
  const uint64_t is_per_cpu = counter.cpu != kernel::any_cpu;
  if (event.pmu != "intel_pt") return {arm_spe, event.attr.type, is_per_cpu};

  const events::Pmu pmu(kernel, event.pmu, event.attr.type);
  const auto bits = [&](std::string_view term) { return pmu.format(term).value_or(events::FormatField()).mask; };
  const auto number = [&](std::string_view file, size_t index) -> uint64_t {
    const std::string text = kernel.read_file(fmt::format("{}/intel_pt/{}", events::pmu_folder, file)).value_or("");
    const std::vector<std::string_view> parts = split_list(trim(text), ':');
    return index < parts.size() ? parse_unsigned(parts[index]).value_or(0) : 0;
  };
  const perfdata::Packed<uint64_t> clock(perfdata::Record(clock_record.data()).body());
  const uint64_t switches = !is_per_cpu ? 0 : counter.tid == kernel::any_thread ? all_switches : own_switches;
  constexpr uint64_t is_snapshot = 0, filter_length = 0;
  return {intel_pt,
          event.attr.type,
          clock[0],
          clock[1],
          clock[2],
          clock[5] & 1,
          bits("tsc"),
          bits("noretcomp"),
          switches,
          is_snapshot,
          is_per_cpu,
          bits("mtc"),
          bits("mtc_period"),
          number("tsc_art_ratio", 0),
          number("tsc_art_ratio", 1),
          bits("cyc"),
          number("max_nonturbo_ratio", 0),
          filter_length};
}

}  // namespace

Result<TraceSet> TraceSet::map(kernel::Kernel& kernel, const events::OpenedEvents& events, const Rings& rings,
                               std::optional<size_t> bytes) {
  constexpr size_t usual_bytes = 4 << 20, least_bytes = 64 << 10;
  TraceSet set;
  const auto event = std::ranges::find_if(events.events, &events::OpenedEvent::writes_trace);
  if (event == events.events.end()) return set;
  if (std::ranges::count_if(events.events, &events::OpenedEvent::writes_trace) > 1)
    return fail_usage("cannot record several hardware traces at once", {}, "name one event of one PMU");

  for (size_t size = bytes.value_or(usual_bytes); set.areas_.empty(); size /= 2) {
    int error = ENODEV;
    for (const auto& ring : rings) {
      // The threads of one CPU share its area.
      const auto counter =
          std::ranges::find_if(event->counters, [&](const auto& each) { return ring->has(each.fd.get()); });
      if (counter == event->counters.end()) continue;
      const perfdata::TracePiece place{
          .index = static_cast<uint32_t>(set.areas_.size()), .tid = counter->tid, .cpu = counter->cpu};
      auto area = TraceArea::map(kernel, ring->memory(), counter->fd.get(), size, place);
      error = area ? 0 : area.error();
      if (!area) break;
      set.areas_.push_back(*std::move(area));
    }
    if (error == 0) break;
    set.areas_.clear();
    if (bytes || size <= least_bytes || (error != EPERM && error != ENOMEM)) {
      return fail_errno(fmt::format("cannot get buffers of {} KB for the trace", size >> 10), error,
                        "ask for less, as in -m,128K, or raise ulimit -l");
    }
  }
  set.description_ = set.areas_.front()->clock_record();
  const std::vector<uint64_t> info = trace_info(kernel, *event, set.description_);
  perfdata::encode_record(perfdata::RecordType::auxtrace_info, 0, std::as_bytes(std::span(info)), set.description_);
  return set;
}

Result<> TraceSet::move_to(perfdata::Writer& writer, kernel::Kernel& kernel, bool is_sampling) const {
  for (const auto& area : areas_) {
    if (SONDE_TRY(area->move_to(writer)) && is_sampling) std::ignore = kernel.set_enabled(area->fd(), true);
  }
  return {};
}

}  // namespace sonde::capture
