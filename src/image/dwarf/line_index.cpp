#include "image/dwarf/line_index.h"

#include <dwarf.h>

#include "image/dwarf/dwarf_handle.h"

namespace sonde::image {
namespace {

constexpr uint32_t no_file = UINT32_MAX;

}  // namespace

LineIndex::LineIndex(Dwarf_Die& unit, LinkAddress discarded_end) {
  Dwarf_Lines* lines = nullptr;
  size_t count = 0;
  if (dwarf_getsrclines(&unit, &lines, &count) != 0) return;
  read_files(unit);
  for (size_t index = 0; index < count; ++index) {
    Dwarf_Line* line = dwarf_onesrcline(lines, index);
    Dwarf_Addr address = 0;
    int number = 0;
    bool ends_sequence = false;
    Dwarf_Files* files = nullptr;
    size_t file = no_file;
    dwarf_lineaddr(line, &address);
    dwarf_lineendsequence(line, &ends_sequence);
    if (!ends_sequence && dwarf_line_file(line, &files, &file) == 0) dwarf_lineno(line, &number);
    const Row row{LinkAddress{address}, static_cast<uint32_t>(file), static_cast<uint32_t>(number)};
    if (row.address < discarded_end) continue;
    // Of the rows at one address the last one holds.
    if (!rows_.empty() && rows_.back().address == row.address) rows_.pop_back();
    if (rows_.empty() || rows_.back().file != row.file || rows_.back().line != row.line) rows_.push_back(row);
  }
  rows_.shrink_to_fit();
}

void LineIndex::read_files(Dwarf_Die& unit) {
  Dwarf_Files* files = nullptr;
  size_t count = 0;
  if (dwarf_getsrcfiles(&unit, &files, &count) != 0) return;
  std::string folder(text_attribute(unit, DW_AT_comp_dir));
  if (!folder.empty()) folder += '/';
  for (size_t index = 0; index < count; ++index) {
    const char* name = dwarf_filesrc(files, index, nullptr, nullptr);
    std::string& path = files_.emplace_back(name && name != std::string_view("???") ? name : "");
    if (!path.empty() && !path.starts_with('/') && !path.starts_with(folder)) path.insert(0, folder);
  }
}

SourceFrame LineIndex::position_of(LinkAddress address) const {
  const auto after = std::ranges::upper_bound(rows_, address, {}, &Row::address);
  if (after == rows_.begin()) return {};
  return {{}, file(after[-1].file), after[-1].line};
}

}  // namespace sonde::image
