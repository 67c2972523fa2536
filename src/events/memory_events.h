// The events that sample loads and stores, which every CPU vendor spells in its own way.
#pragma once
#include "events/catalog.h"

namespace sonde::events {

struct MemoryEvent {
  std::string name;  // As `mem record -e` takes it, such as "ldlat-loads".
  std::string text;  // As `record -e` takes it.
  bool has_loads = false;
  bool has_stores = false;
};

// `min_latency` is in cycles; loads that are quicker are not sampled.
Result<std::vector<MemoryEvent>> find_memory_events(Catalog& catalog, std::optional<uint32_t> min_latency);

struct AccessKinds {
  bool loads = false;
  bool stores = false;
};
// "load", "store" or both. The error is one for an option's handler.
Result<AccessKinds> parse_access_kinds(std::string_view text);

}  // namespace sonde::events
