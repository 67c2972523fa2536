// What a recording says before its first sample.
#pragma once
#include "perfdata/event_table.h"
#include "perfdata/features.h"
#include "perfdata/file_format.h"

namespace sonde::perfdata {

struct Metadata {
  std::string path;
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
