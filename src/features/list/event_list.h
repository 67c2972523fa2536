// The output of `list`.
#pragma once
#include <span>

#include "base/output.h"
#include "events/listing.h"

namespace sonde::features {

struct EventListStyle {
  bool descriptions = true;
  bool formats = false;  // Of tracepoints.
  bool encodings = false;
};

void print_event_list(Output& out, std::span<const events::ListEntry> entries, const EventListStyle& style);
void print_metric_groups(Output& out, std::span<const events::ListEntry> entries);

// These two keep perf's layout.
void print_event_names(Output& out, std::span<const events::ListEntry> entries, bool of_groups);
void print_event_list_json(Output& out, std::span<const events::ListEntry> entries);

}  // namespace sonde::features
