#include "support/trace_builder.h"

namespace sonde::testing {
namespace {

constexpr uint32_t trace_pmu = 8;

std::vector<perfdata::Event> trace_events(const std::string& pmu, uint64_t config) {
  std::vector<perfdata::Event> events{timer_event(0, pmu + "//u", 1), timer_event(0, "dummy:u", 2)};
  for (perfdata::Event& event : events) {
    event.attr.sample_type &= ~perfdata::sample_field::period;
    event.attr.exclude_kernel = event.attr.exclude_hv = 1;
  }
  events[0].attr.type = trace_pmu;
  events[0].attr.config = config;
  events[1].attr.config = perfdata::software_event::dummy;
  events[1].attr.context_switch = 1;
  return events;
}

ByteSpan bytes_of(const std::vector<uint64_t>& words) { return std::as_bytes(std::span(words)); }

}  // namespace

TraceBuilder::TraceBuilder(const std::string& pmu, uint64_t config, const std::vector<uint64_t>& info)
    : RecordingBuilder(trace_events(pmu, config)) {
  features.set_pmu_mappings(std::vector<perfdata::PmuMapping>{{trace_pmu, pmu}});
  features.set_cpu_count({2, 2});
  add(perfdata::RecordType::time_conv, bytes_of({0, 1, 0, 0, 0, 1}));
  add(perfdata::RecordType::auxtrace_info, bytes_of(info));
}

TraceBuilder TraceBuilder::intel_pt(bool in_snapshots) {
  constexpr uint64_t tsc = 0x400, whole_returns = 0x800, branches = 0x2001;
  TraceBuilder built("intel_pt", tsc | branches, {1, trace_pmu, 0, 1, 0, 1, tsc, whole_returns, 2, in_snapshots, 1});
  built.features.set_text(perfdata::Feature::arch, "x86_64");
  return built;
}

TraceBuilder TraceBuilder::arm_spe() {
  TraceBuilder built("arm_spe_0", 1, {4, trace_pmu, 1});
  built.features.set_text(perfdata::Feature::arch, "aarch64");
  built.features.set_text(perfdata::Feature::cpu_id, "0x00000000410fd030");
  return built;
}

TraceBuilder TraceBuilder::coresight() {
  constexpr uint64_t has_context = 1 << 14, etm4 = 0x4040404040404040;
  // The registers are those of a Cortex-A53.
  TraceBuilder built(
      "cs_etm", has_context,
      {3, 1, uint64_t{trace_pmu} << 32 | 1, 0, etm4, 0, 7, 0x41, 0x10, 0x28000ea1, 0x4100f403, 0x488, 0, 0xcc});
  built.features.set_text(perfdata::Feature::arch, "aarch64");
  return built;
}

TraceBuilder& TraceBuilder::stretch(uint64_t time, int32_t pid, uint32_t cpu, uint64_t size, uint64_t flags) {
  const uint64_t task = pid * (1 + (uint64_t{1} << 32));
  add(perfdata::RecordType::aux, bytes_of({0, size, flags, task, time, cpu, events[0].ids[0]}));
  return *this;
}

TraceBuilder& TraceBuilder::runs(uint64_t time, int32_t pid, uint32_t cpu) {
  add(perfdata::SwitchRecord{}, {.pid = pid, .tid = pid, .time = time, .cpu = cpu}, 1);
  return *this;
}

TraceBuilder& TraceBuilder::piece(uint32_t cpu, ByteSpan packets) {
  const uint64_t size = align_up(packets.size(), 8), counter_now = 1 << 30, no_thread = uint64_t{UINT32_MAX} << 32;
  add(perfdata::RecordType::auxtrace, bytes_of({size, positions_[cpu], counter_now, cpu | no_thread, cpu}));
  positions_[cpu] += packets.size();
  ByteWriter(records.back()).append(packets);
  return *this;
}

}  // namespace sonde::testing
