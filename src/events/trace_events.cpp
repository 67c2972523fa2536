#include "events/trace_events.h"

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::events {

void set_trace_defaults(const Pmu& pmu, perfdata::Attr& attr) {
  const auto set = [&](std::string_view term, uint64_t value) {
    if (const auto field = pmu.format(term)) field->set(attr, value);
  };
  // A CPU takes only some periods. The fourth puts a time every few microseconds, and a way in every 16 KB.
  const auto set_period = [&](std::string_view term, std::string_view capability) {
    const uint64_t valid = parse_hex(trim(pmu.capability(capability).value_or(""))).value_or(0);
    if (valid != 0) set(term, valid & 0xf ? std::bit_width(valid & 0xf) - 1 : std::countr_zero(valid));
  };
  for (const char* term : {"pt", "branch", "tsc", "ts_enable", "timestamp", "contextid"}) set(term, 1);
  if (pmu.capability("mtc") == "1") {
    set("mtc", 1);
    set_period("mtc_period", "mtc_periods");
  }
  if (pmu.capability("psb_cyc") == "1") set_period("psb_period", "psb_periods");
}

Result<> settle_trace_event(Draft& draft, const Sampling& sampling) {
  namespace field = perfdata::sample_field;
  const std::string what = fmt::format("cannot record {}", draft.name);
  const bool is_spe = draft.pmu.starts_with("arm_spe");
  perfdata::Attr& attr = draft.attr;
  if (draft.pmu == "intel_bts") return fail(what, "Intel BTS cannot be decoded", "use intel_pt//, or -b");
  if (attr.use_clockid || attr.samples(field::callchain)) {
    return fail_usage(what, "a trace takes neither stacks nor another clock",
                      "leave out -g and -k; for Intel PT, 'report --itrace=ig' shows stacks");
  }
  if (draft.overrides.frequency) return fail_usage(what, "a trace has no frequency", "for SPE, give a period with -c");
  constexpr uint64_t usual_operations = 4096;
  const uint64_t least = parse_unsigned(draft.source->capability("min_interval").value_or("")).value_or(0);
  attr.freq = 0;
  attr.sample_period =
      is_spe ? draft.overrides.period.value_or(sampling.period.value_or(std::max(least, usual_operations))) : 1;
  attr.sample_type = field::ip | field::tid | field::time | field::cpu;
  attr.precise_ip = attr.branch_sample_type = attr.sample_regs_user = attr.sample_regs_intr = 0;
  draft.wants_max_precision = false;
  draft.writes_trace = true;
  return {};
}

}  // namespace sonde::events
