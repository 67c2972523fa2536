// Runs the program that encodes a unit's line table. libdw sorts all rows by address, which mixes those of functions
// that the linker discarded with those of real code; here each sequence stays apart.
#pragma once
#include "image/dwarf/code_bounds.h"

namespace sonde::image {

struct LineRow {
  static constexpr uint32_t no_file = UINT32_MAX;

  LinkAddress address{};
  uint32_t file = no_file;  // It has none where code ends.
  uint32_t line = 0;
};

// Of the sequences that start in real code, by address. Each row holds until the next. Empty if the table is damaged.
std::optional<std::vector<LineRow>> run_line_program(ByteSpan table, ByteOrder order, const CodeBounds& bounds);

}  // namespace sonde::image
