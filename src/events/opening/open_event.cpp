#include "events/opening/open_event.h"

#include <algorithm>
#include <cerrno>

#include "base/text.h"
#include "events/generic_events.h"

namespace sonde::events {
namespace {

// The architecture's events that stand for each generic one. The first that the PMU has is used.
constexpr std::pair<std::string_view, std::string_view> arm_events[] = {
    {"cycles", "cpu_cycles cycles"},
    {"instructions", "inst_retired instructions"},
    {"cache-references", "l1d_cache"},
    {"cache-misses", "l1d_cache_refill"},
    {"branches", "br_retired pc_write_retired"},
    {"branch-misses", "br_mis_pred"},
    {"bus-cycles", "bus_cycles"},
    {"stalled-cycles-frontend", "stall_frontend"},
    {"stalled-cycles-backend", "stall_backend"},
    {"L1-dcache-loads", "l1d_cache"},
    {"L1-dcache-load-misses", "l1d_cache_refill"},
    {"L1-icache-loads", "l1i_cache"},
    {"L1-icache-load-misses", "l1i_cache_refill"},
    {"LLC-loads", "ll_cache_rd"},
    {"LLC-load-misses", "ll_cache_miss_rd"},
    {"dTLB-loads", "l1d_tlb"},
    {"dTLB-load-misses", "l1d_tlb_refill"},
    {"iTLB-loads", "l1i_tlb"},
    {"iTLB-load-misses", "l1i_tlb_refill"},
    {"branch-loads", "br_pred"},
    {"branch-load-misses", "br_mis_pred"},
};

std::optional<uint64_t> own_code(const Pmu& pmu, const perfdata::Attr& attr) {
  for (const auto& [generic_name, own_names] : arm_events) {
    const GenericEvent generic = find_generic_event(generic_name).value();
    if (generic.type != attr.type || generic.config != (attr.config & generic_config_mask)) continue;
    for (const std::string_view name : split_list(own_names, ' ')) {
      const std::string terms = pmu.alias(name).value_or(Alias{}).terms;
      std::string_view value = terms;
      if (take_until(value, '=') == "event") return parse_unsigned(value);
    }
  }
  return std::nullopt;
}

}  // namespace

kernel::SysResult<UniqueFd> open_event(kernel::Kernel& kernel, PmuSet& pmus, const perfdata::Attr& attr,
                                       const kernel::EventTarget& place) {
  auto opened = kernel.open_event(attr, place);
  const bool is_generic = attr.type == perfdata::event_type::hardware || attr.type == perfdata::event_type::hw_cache;
  const uint64_t named_type = is_generic ? attr.config >> extended_type_shift : 0;
  if (opened || opened.error() != ENOENT || named_type == 0 || kernel.architecture() != "aarch64") return opened;

  const std::vector<const Pmu*> cores = pmus.cores();
  const auto pmu = std::ranges::find(cores, named_type, &Pmu::type);
  const auto code = pmu == cores.end() ? std::nullopt : own_code(**pmu, attr);
  if (!code) return opened;
  perfdata::Attr own = attr;
  own.type = (*pmu)->type();
  own.config = *code;
  return kernel.open_event(own, place);
}

}  // namespace sonde::events
