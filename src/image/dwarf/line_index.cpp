#include "image/dwarf/line_index.h"

#include <dwarf.h>

#include "image/dwarf/dwarf_handle.h"

namespace sonde::image {

LineIndex::LineIndex(Dwarf_Die& unit, const DebugSections& sections, const CodeBounds& bounds) {
  Dwarf_Attribute attribute;
  if (!dwarf_attr(&unit, DW_AT_stmt_list, &attribute)) return;
  is_damaged_ = true;
  Dwarf_Word offset = 0;
  const auto entries = sections.entries();
  const auto tables = std::ranges::find(entries, ".debug_line", &DebugSections::Entry::name);
  if (tables == entries.end() || dwarf_formudata(&attribute, &offset) != 0 || offset >= tables->bytes.size()) return;
  auto rows = run_line_program(tables->bytes.subspan(offset), sections.file().byte_order(), bounds);
  if (Dwarf_Lines* lines = nullptr; !rows || dwarf_getsrclines(&unit, &lines, &rows_in_session_) != 0) return;
  is_damaged_ = false;
  rows_ = *std::move(rows);
  read_files(unit);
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
  const auto after = std::ranges::upper_bound(rows_, address, {}, &LineRow::address);
  if (after == rows_.begin()) return {};
  return {{}, file(after[-1].file), after[-1].line};
}

}  // namespace sonde::image
