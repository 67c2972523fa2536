#include "perfdata/event.h"

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::perfdata {
namespace {

// The word at `index` in a list, or `otherwise`.
std::string nth_word(std::string_view words, uint64_t index, std::string_view otherwise) {
  const std::vector<std::string_view> list = split_list(words, ' ');
  return std::string(index < list.size() ? list[index] : otherwise);
}

std::string cache_event_name(uint64_t config) {
  const std::string cache = nth_word("L1-dcache L1-icache LLC dTLB iTLB branch node", config & 0xff, "");
  const std::string accesses = nth_word("loads stores prefetches", config >> 8 & 0xff, "");
  const std::string misses = nth_word("load-misses store-misses prefetch-misses", config >> 8 & 0xff, "");
  const uint64_t result = config >> 16 & 0xff;
  if (cache.empty() || accesses.empty() || result > 1) return "unknown-ext-hardware-cache-type";
  return cache + "-" + (result ? misses : accesses);
}

std::string bare_event_name(const Attr& attr) {
  switch (attr.type) {
    case event_type::hardware:  // The upper half names the PMU.
      return nth_word(
          "cycles instructions cache-references cache-misses branches branch-misses bus-cycles "
          "stalled-cycles-frontend stalled-cycles-backend ref-cycles",
          attr.config & UINT32_MAX, "unknown-hardware");
    case event_type::software:
      return nth_word(
          "cpu-clock task-clock page-faults context-switches cpu-migrations minor-faults major-faults "
          "alignment-faults emulation-faults dummy bpf-output cgroup-switches",
          attr.config, "unknown-software");
    case event_type::hw_cache:
      return cache_event_name(attr.config);
    case event_type::raw:
      return fmt::format("raw {:#x}", attr.config);
    default:
      return fmt::format("mem:{:#x}:{}{}{}", attr.config1, attr.bp_type & 1 ? "r" : "", attr.bp_type & 2 ? "w" : "",
                         attr.bp_type & 4 ? "x" : "");
  }
}

std::string modifier_letters(const Attr& attr) {
  std::string letters;
  if (attr.exclude_kernel || attr.exclude_user || attr.exclude_hv) {
    letters =
        fmt::format("{}{}{}", attr.exclude_kernel ? "" : "k", attr.exclude_user ? "" : "u", attr.exclude_hv ? "" : "h");
  }
  const bool restricted = attr.exclude_kernel || attr.exclude_user || attr.exclude_hv || attr.precise_ip;
  letters.append(attr.precise_ip, 'p');
  // The spelling of the perf versions that wrote such files: a plain event left guests out, a restricted one did not.
  if (attr.exclude_host || attr.exclude_guest == restricted) {
    letters += fmt::format("{}{}", attr.exclude_host ? "" : "H", attr.exclude_guest ? "" : "G");
  }
  return letters;
}

}  // namespace

std::string name_from_attr(const Attr& attr) {
  if (attr.type == event_type::tracepoint) return "unknown tracepoint";
  if (attr.type > event_type::breakpoint) return fmt::format("unknown attr type: {}", attr.type);
  const std::string modifiers = modifier_letters(attr);
  return bare_event_name(attr) + (modifiers.empty() ? "" : ":" + modifiers);
}

}  // namespace sonde::perfdata
