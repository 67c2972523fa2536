// One compilation unit's lines, functions and inlined calls by address, as a packed table.
#pragma once
#include "image/dwarf/line_program.h"
#include "image/dwarf/scope_reader.h"

namespace sonde::image {

class UnitTable {
 public:
  // `packer` has the scopes' names.
  static Bytes pack(TablePacker& packer, const LineTable& lines, const UnitScopes& scopes);

  UnitTable(ByteSpan table, ByteSpan file);  // Both must outlive it.

  std::vector<SourceFrame> frames_at(LinkAddress address) const;  // As Image::source_frames.

 private:
  std::string_view file(size_t index) const { return index < files_.size() ? table_.text(files_[index]) : ""; }

  PackedTable table_;
  std::span<const LineRow> rows_;
  std::span<const PackedText> files_;
  std::span<const Scope> scopes_;
  RangeMap::View scope_by_address_;
};

}  // namespace sonde::image
