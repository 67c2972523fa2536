// sonde's own record for the command line of a process. It has the type EVENT_TYPE, which perf stopped writing in 2013
// and still steps over in silence. Unlike the recorder's other records it ends in the kernel's trailer, so it has a
// time.
#pragma once
#include "perfdata/sample.h"

namespace sonde::perfdata {

struct CommandLineRecord {
  static constexpr size_t most_bytes = 32 << 10;

  int32_t pid = 0;
  std::string_view words;  // Each ends in a NUL, except the last of a line that was cut.
};

// Nothing for any other record.
std::optional<CommandLineRecord> decode_command_line(Record record);
void encode_command_line(const CommandLineRecord& line, const Origin& origin, const SampleLayout& layout, Bytes& out);

// Whether the record has a place in time.
inline bool is_timed(Record record) { return is_from_kernel(record.type()) || decode_command_line(record); }

}  // namespace sonde::perfdata
