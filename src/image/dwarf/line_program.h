// Runs the program that encodes a unit's line table. libdw sorts all rows by address, which mixes those of functions
// that the linker discarded with those of real code; here each sequence stays apart.
#pragma once
#include "image/dwarf/code_bounds.h"
#include "image/dwarf/debug_sections.h"

namespace sonde::image {

struct LineRow {
  static constexpr uint32_t no_file = UINT32_MAX;

  LinkAddress address{};
  uint32_t file = no_file;  // It has none where code ends.
  uint32_t line = 0;
};

struct LineTable {
  std::vector<LineRow> rows;  // Of the sequences that start in real code, by address. Each holds until the next.
  std::vector<std::string> files;
};

// The one at that offset in .debug_line. Empty if it is damaged.
std::optional<LineTable> read_line_table(const DebugSections& sections, uint64_t offset, std::string_view unit_folder,
                                         const CodeBounds& bounds);

}  // namespace sonde::image
