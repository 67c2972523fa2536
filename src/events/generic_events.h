// The events whose names are the same on every machine.
#pragma once
#include <span>

#include "events/plan.h"

namespace sonde::events {

struct GenericEvent {
  std::string_view name;
  std::string_view other_name;
  uint32_t type = 0;
  uint64_t config = 0;
  std::string_view description;
  Tool tool = Tool::none;
};

namespace hardware_event {
enum : uint64_t {
  cycles,
  instructions,
  cache_references,
  cache_misses,
  branches,
  branch_misses,
  bus_cycles,
  stalled_frontend,
  stalled_backend,
  ref_cycles,
};
}

// On a machine with several core PMUs, the upper half of a hardware or cache event's config names one of them.
constexpr int extended_type_shift = 32;
constexpr uint64_t generic_config_mask = 0xffffffff;

// Not a type of the kernel's.
constexpr uint32_t tool_type = 0xfffffffe;

// Hardware, software and tool events.
std::span<const GenericEvent> generic_events();

// The usual spelling of each combination of cache, operation and result that means something.
std::vector<std::string> cache_event_names();

// Any of the above, by any of its spellings. A cache event comes without a name.
std::optional<GenericEvent> find_generic_event(std::string_view name);

// Whether the CPU's own PMU serves the type.
bool is_core_type(uint32_t type);

bool is_clock(const perfdata::Attr& attr);

}  // namespace sonde::events
