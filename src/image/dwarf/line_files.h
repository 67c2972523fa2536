// The source files that a line table's header lists. libdw gives them only after reading and sorting the whole table.
#pragma once
#include "base/byte_reader.h"
#include "image/dwarf/debug_sections.h"

namespace sonde::image {

struct LineHeaderFormat {
  uint16_t version = 0;
  bool is_64_bit = false;
};

// `lists` is at the header's directories, and fails if they are damaged. The paths are by the numbers that rows use,
// and start with `unit_folder` unless they are absolute.
std::vector<std::string> read_line_files(ByteReader& lists, LineHeaderFormat format, std::string_view unit_folder,
                                         const DebugSections& sections);

}  // namespace sonde::image
