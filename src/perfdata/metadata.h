// What a recording says before its first sample.
#pragma once
#include <memory>

#include "perfdata/event_table.h"
#include "perfdata/features.h"
#include "perfdata/file_format.h"

namespace sonde {
class Bundle;
}

namespace sonde::perfdata {

struct Metadata {
  std::string path;
  // Paths that open the recording's own bytes: those of its header, then any others. Empty if it is being piped in.
  std::vector<std::string> stored_files;
  std::shared_ptr<const Bundle> bundle;  // What it was unpacked from, with any files that came with it.
  bool is_pipe = false;
  FileHeader header;
  int64_t modified_time = 0;
  EventTable events;
  std::vector<EventGroup> groups;
  Features features;
};

// Takes in one of the records by which a pipe gives its events and features. Others are ignored.
void describe_from_record(Record record, Metadata& metadata);

// Before there were features, only tracepoints had their names stored.
void name_old_tracepoint(uint64_t config, std::string_view name, EventTable& events);

// Names the events and finds their groups, once all that describes them is in.
void finish_describing(Metadata& metadata);

}  // namespace sonde::perfdata
