#include "events/generic_events.h"

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::events {
namespace {

constexpr uint32_t hardware_type = perfdata::event_type::hardware;
constexpr uint32_t software_type = perfdata::event_type::software;
namespace software = perfdata::software_event;

constexpr GenericEvent generic_table[] = {
    {"cpu-cycles", "cycles", hardware_type, hardware_event::cycles, "Clock cycles while the CPU is not halted"},
    {"instructions", "", hardware_type, hardware_event::instructions, "Instructions that were completed"},
    {"cache-references", "", hardware_type, hardware_event::cache_references, "Accesses to the last-level cache"},
    {"cache-misses", "", hardware_type, hardware_event::cache_misses, "Misses in the last-level cache"},
    {"branch-instructions", "branches", hardware_type, hardware_event::branches, "Branches that were completed"},
    {"branch-misses", "", hardware_type, hardware_event::branch_misses, "Branches that were mispredicted"},
    {"bus-cycles", "", hardware_type, hardware_event::bus_cycles, "Cycles of the bus clock"},
    {"stalled-cycles-frontend", "idle-cycles-frontend", hardware_type, hardware_event::stalled_frontend,
     "Cycles spent waiting for instructions to be fetched and decoded"},
    {"stalled-cycles-backend", "idle-cycles-backend", hardware_type, hardware_event::stalled_backend,
     "Cycles spent waiting for data or for execution units"},
    {"ref-cycles", "", hardware_type, hardware_event::ref_cycles,
     "Cycles at a rate that frequency scaling leaves alone"},

    {"alignment-faults", "", software_type, software::alignment_faults, "Unaligned accesses that the kernel fixed"},
    {"bpf-output", "", software_type, software::bpf_output, "Samples written by BPF programs"},
    {"cgroup-switches", "", software_type, software::cgroup_switches, "Switches to a task of another cgroup"},
    {"context-switches", "cs", software_type, software::context_switches, "Switches from one task to another"},
    {"cpu-clock", "", software_type, software::cpu_clock, "Time, by a timer on each CPU"},
    {"cpu-migrations", "migrations", software_type, software::cpu_migrations, "Moves of a task to another CPU"},
    {"dummy", "", software_type, software::dummy, "Counts nothing, but can carry records of maps and threads"},
    {"emulation-faults", "", software_type, software::emulation_faults, "Instructions that the kernel emulated"},
    {"major-faults", "", software_type, software::major_faults, "Page faults that waited for storage"},
    {"minor-faults", "", software_type, software::minor_faults, "Page faults served from memory"},
    {"page-faults", "faults", software_type, software::page_faults, "Page faults of both kinds"},
    {"task-clock", "", software_type, software::task_clock, "Time for which the task was running"},

    {"duration_time", "", tool_type, 1, "Wall-clock time, in nanoseconds", Tool::duration_time},
    {"user_time", "", tool_type, 2, "CPU time in user mode, in nanoseconds", Tool::user_time},
    {"system_time", "", tool_type, 3, "CPU time in the kernel, in nanoseconds", Tool::system_time},
};

// The index in each of these is the kernel's number. Longer spellings come before their prefixes.
struct CacheLevel {
  std::string_view spellings;
  unsigned operations;  // A bit for each that the cache has.
};
constexpr CacheLevel cache_levels[] = {
    {"L1-dcache l1-data l1-d l1d", 0b111},
    {"L1-icache l1-instruction l1-i l1i", 0b101},
    {"LLC l2", 0b111},
    {"dTLB d-tlb data-tlb", 0b111},
    {"iTLB i-tlb instruction-tlb", 0b001},
    {"branch branches bpu btb bpc", 0b001},
    {"node", 0b111},
};
constexpr std::string_view cache_operations[] = {"load loads read", "store stores write",
                                                 "prefetch prefetches speculative-read speculative-load"};
constexpr std::string_view cache_results[] = {"refs reference ops access", "misses miss"};

// Takes one of the spellings, and the dash after it, off the front of `rest`.
bool take_spelling(std::string_view& rest, std::string_view spellings) {
  for (const std::string_view spelling : split_list(spellings, ' ')) {
    const size_t size = spelling.size();
    if (!equals_ignoring_case(rest.substr(0, size), spelling)) continue;
    if (rest.size() > size && (rest[size] != '-' || rest.size() == size + 1)) continue;
    rest.remove_prefix(std::min(rest.size(), size + 1));
    return true;
  }
  return false;
}

std::optional<uint64_t> take_one_of(std::string_view& rest, std::span<const std::string_view> choices) {
  for (size_t index = 0; index < choices.size(); ++index) {
    if (take_spelling(rest, choices[index])) return index;
  }
  return std::nullopt;
}

std::optional<uint64_t> cache_config(std::string_view rest) {
  for (uint64_t level = 0; level < std::size(cache_levels); ++level) {
    if (!take_spelling(rest, cache_levels[level].spellings)) continue;
    const uint64_t operation = take_one_of(rest, cache_operations).value_or(0);
    const uint64_t result = take_one_of(rest, cache_results).value_or(0);
    if (!rest.empty() || !(cache_levels[level].operations >> operation & 1)) return std::nullopt;
    return level | operation << 8 | result << 16;
  }
  return std::nullopt;
}

}  // namespace

std::span<const GenericEvent> generic_events() { return generic_table; }

std::vector<std::string> cache_event_names() {
  std::vector<std::string> names;
  for (const CacheLevel& level : cache_levels) {
    const std::string_view cache = split_list(level.spellings, ' ').front();
    for (size_t operation = 0; operation < std::size(cache_operations); ++operation) {
      if (!(level.operations >> operation & 1)) continue;
      const std::vector<std::string_view> forms = split_list(cache_operations[operation], ' ');
      names.push_back(fmt::format("{}-{}", cache, forms[1]));
      names.push_back(fmt::format("{}-{}-misses", cache, forms[0]));
    }
  }
  return names;
}

std::optional<GenericEvent> find_generic_event(std::string_view name) {
  if (name.empty()) return std::nullopt;
  for (const GenericEvent& event : generic_table) {
    if (equals_ignoring_case(name, event.name) || equals_ignoring_case(name, event.other_name)) return event;
  }
  const auto config = cache_config(name);
  if (!config) return std::nullopt;
  return GenericEvent{.type = perfdata::event_type::hw_cache, .config = *config};
}

bool is_core_type(uint32_t type) {
  return type == hardware_type || type == perfdata::event_type::hw_cache || type == perfdata::event_type::raw;
}

bool is_clock(const perfdata::Attr& attr) { return attr.type == software_type && attr.config <= software::task_clock; }

}  // namespace sonde::events
