// The events and metrics that can be used on a machine.
#pragma once
#include "events/catalog.h"

namespace sonde::events {

enum class ListKind { hardware, cache, software, tool, pmu, vendor, tracepoint, metric, marker };

struct ListEntry {
  ListKind kind = ListKind::hardware;
  std::string name;
  std::string other_name;
  std::string pmu;
  std::string description;
  std::string encoding;  // For a metric, its formula.
  std::string topic;
  std::string scale_unit;
  std::vector<std::string> groups;  // A metric's.
};

// Hardware and cache events are tried, as only the kernel knows which of them a CPU has. So are the events of the
// built-in metrics. Tracepoints come without a description.
Result<std::vector<ListEntry>> list_entries(Catalog& catalog, ListKind kind);

// Fills in a tracepoint's encoding, and its format as the description. That takes two reads for each.
void describe_tracepoint(Catalog& catalog, ListEntry& entry);

}  // namespace sonde::events
