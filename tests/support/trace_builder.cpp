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

TraceBuilder TraceBuilder::intel_pt() {
  constexpr uint64_t tsc = 0x400, whole_returns = 0x800, branches = 0x2001;
  TraceBuilder built("intel_pt", tsc | branches, {1, trace_pmu, 0, 1, 0, 1, tsc, whole_returns, 2, 0, 1});
  built.features.set_text(perfdata::Feature::arch, "x86_64");
  return built;
}

TraceBuilder TraceBuilder::arm_spe() {
  TraceBuilder built("arm_spe_0", 1, {4, trace_pmu, 1});
  built.features.set_text(perfdata::Feature::arch, "aarch64");
  built.features.set_text(perfdata::Feature::cpu_id, "0x00000000410fd030");
  return built;
}

TraceBuilder& TraceBuilder::runs(uint64_t time, int32_t pid, uint32_t cpu) {
  add(perfdata::SwitchRecord{}, {.pid = pid, .tid = pid, .time = time, .cpu = cpu}, 1);
  return *this;
}

TraceBuilder& TraceBuilder::piece(uint32_t cpu, ByteSpan packets) {
  const uint64_t size = align_up(packets.size(), 8), no_thread = uint64_t{UINT32_MAX} << 32;
  add(perfdata::RecordType::auxtrace, bytes_of({size, positions_[cpu], 0, cpu | no_thread, cpu}));
  positions_[cpu] += packets.size();
  ByteWriter payload(records.back());
  payload.append(packets);
  payload.append_zeros(size - packets.size());
  return *this;
}

}  // namespace sonde::testing
