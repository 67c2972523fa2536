// The extension record for the command line of a process.
#pragma once
#include "perfdata/extension_record.h"

namespace sonde::perfdata {

struct CommandLineRecord {
  static constexpr size_t max_bytes = 32 << 10;

  int32_t pid = 0;
  std::string_view words;  // Each ends in a NUL, except the last of a line that was cut.
};

// Nothing for any other record.
std::optional<CommandLineRecord> decode_command_line(Record record);
void encode_command_line(const CommandLineRecord& line, const Origin& origin, const SampleLayout& layout, Bytes& out);

}  // namespace sonde::perfdata
