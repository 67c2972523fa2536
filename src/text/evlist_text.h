// The events of a recording, as `evlist` lists them.
#pragma once
#include "base/notes.h"
#include "base/output.h"
#include "perfdata/metadata.h"

namespace sonde::text {

struct EvlistStyle {
  bool attrs = false;
  bool rates = false;
  bool groups = false;
  bool trace_fields = false;
};

void print_evlist(Output& out, const perfdata::Metadata& metadata, const EvlistStyle& style, Notes& notes);

// "name{first,second}". The events are all those of the recording.
std::string group_text(const perfdata::EventGroup& group, std::span<const perfdata::Event> events);

}  // namespace sonde::text
