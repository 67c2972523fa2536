// One compilation unit's line table, in a quarter of the room that libdw takes.
#pragma once
#include <elfutils/libdw.h>

#include "image/dwarf/debug_sections.h"
#include "image/dwarf/line_program.h"
#include "image/image.h"

namespace sonde::image {

class LineIndex {
 public:
  LineIndex() = default;
  LineIndex(Dwarf_Die& unit, const DebugSections& sections, const CodeBounds& bounds);

  SourceFrame position_of(LinkAddress address) const;  // Without the function.
  std::string_view file(size_t index) const { return index < files_.size() ? files_[index] : std::string_view(); }
  // How many rows libdw holds on to, having read the table for the names of its files.
  size_t rows_in_session() const { return rows_in_session_; }
  bool is_damaged() const { return is_damaged_; }

 private:
  void read_files(Dwarf_Die& unit);

  std::vector<std::string> files_;
  std::vector<LineRow> rows_;
  size_t rows_in_session_ = 0;
  bool is_damaged_ = false;
};

}  // namespace sonde::image
