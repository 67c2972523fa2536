#include "capture/traces/trace_set.h"

#include <fmt/format.h>

#include "base/text.h"
#include "events/pmu.h"
#include "kernel/machine.h"
#include "perfdata/side_band.h"

namespace sonde::capture {
namespace {

// TRCCONFIGR, as the driver sets it from the event's config.
uint64_t coresight_configuration(uint64_t config) {
  constexpr std::pair<int, int> moved_bits[] = {{8, 3}, {12, 4}, {14, 6}, {15, 7}, {15, 15}, {28, 11}, {29, 12}};
  uint64_t value = 0;
  for (const auto& [from, to] : moved_bits) value |= (config >> from & 1) << to;
  return value;
}

// Each CPU's tracer, by the registers that a decoder needs.
Result<std::vector<uint64_t>> coresight_info(kernel::Kernel& kernel, const perfdata::Attr& attr) {
  constexpr uint64_t kind = 3, version = 1, is_snapshot = 0, etm4 = 0x4040404040404040, ete = 0x5050505050505050;
  std::vector<uint64_t> words{kind, version, uint64_t{attr.type} << 32, is_snapshot};
  for (const int cpu : kernel::online_cpus(kernel)) {
    const auto read = [&](std::string_view file) {
      return parse_unsigned(
          trim(kernel.read_file(fmt::format("{}/cs_etm/cpu{}/{}", events::pmu_folder, cpu, file)).value_or("")));
    };
    if (!read("trcidr/trcidr0")) continue;
    // Newer kernels choose another id, and say so in a record.
    std::vector<uint64_t> registers{coresight_configuration(attr.config), 0x10 + 2 * static_cast<uint64_t>(cpu)};
    for (const char* file :
         {"trcidr/trcidr0", "trcidr/trcidr1", "trcidr/trcidr2", "trcidr/trcidr8", "mgmt/trcauthstatus"})
      registers.push_back(read(file).value_or(0));
    constexpr uint64_t architecture_id = 0xffff, of_ete = 0x5a13;
    const uint64_t architecture = read("mgmt/trcdevarch").value_or(0);
    const bool is_ete = (architecture & architecture_id) == of_ete;
    if (is_ete) registers.push_back(architecture);
    registers.push_back(read("ts_source").value_or(UINT64_MAX));
    words.insert(words.end(), {is_ete ? ete : etm4, static_cast<uint64_t>(cpu), registers.size()});
    words.insert(words.end(), registers.begin(), registers.end());
    ++words[2];
  }
  if (static_cast<uint32_t>(words[2]) > 0) return words;
  return fail("cannot record cs_etm", "no CPU has a tracer of ETMv4 or later", "record it with perf");
}

// The words of AUXTRACE_INFO, in the order that the file format fixes.
Result<std::vector<uint64_t>> trace_info(kernel::Kernel& kernel, const events::OpenedEvent& event,
                                         ByteSpan clock_record, bool is_snapshot) {
  if (event.pmu == "cs_etm") return coresight_info(kernel, event.attr);
  constexpr uint64_t intel_pt = 1, arm_spe = 4, own_switches = 2, all_switches = 3;
  const events::Counter& counter = event.counters.front();
  const uint64_t is_per_cpu = counter.cpu != kernel::any_cpu;
  if (event.pmu != "intel_pt") return std::vector<uint64_t>{arm_spe, event.attr.type, is_per_cpu};

  const events::Pmu pmu(kernel, event.pmu, event.attr.type);
  const auto bits = [&](std::string_view term) { return pmu.format(term).value_or(events::FormatField()).mask; };
  const auto number = [&](std::string_view file, size_t index) -> uint64_t {
    const std::string text = kernel.read_file(fmt::format("{}/intel_pt/{}", events::pmu_folder, file)).value_or("");
    const std::vector<std::string_view> parts = split_list(trim(text), ':');
    return index < parts.size() ? parse_unsigned(parts[index]).value_or(0) : 0;
  };
  const perfdata::Packed<uint64_t> clock(perfdata::Record(clock_record.data()).body());
  const uint64_t switches = !is_per_cpu ? 0 : counter.tid == kernel::any_thread ? all_switches : own_switches;
  constexpr uint64_t filter_length = 0;
  return std::vector<uint64_t>{intel_pt,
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
                               std::optional<size_t> bytes, bool takes_snapshots) {
  constexpr size_t usual_bytes = 4 << 20, least_bytes = 64 << 10;
  TraceSet set;
  const auto event = std::ranges::find_if(events.events, &events::OpenedEvent::writes_trace);
  if (takes_snapshots && (event == events.events.end() || event->pmu != "intel_pt"))
    return fail_usage("-S takes snapshots of Intel PT only", {}, "add -e intel_pt//u, or for samples use --overwrite");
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
      auto area = TraceArea::map(kernel, ring->memory(), counter->fd.get(), size, place, takes_snapshots);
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
  const std::vector<uint64_t> info = SONDE_TRY(trace_info(kernel, *event, set.description_, takes_snapshots));
  perfdata::encode_record(perfdata::RecordType::auxtrace_info, 0, std::as_bytes(std::span(info)), set.description_);
  return set;
}

Result<> TraceSet::move_to(perfdata::Writer& writer, kernel::Kernel& kernel, bool is_sampling) const {
  for (const auto& area : areas_) {
    if (area->is_overwritten()) std::ignore = kernel.set_enabled(area->fd(), false);  // Or its head is out of date.
    if ((SONDE_TRY(area->move_to(writer)) || area->is_overwritten()) && is_sampling)
      std::ignore = kernel.set_enabled(area->fd(), true);
  }
  return {};
}

}  // namespace sonde::capture
