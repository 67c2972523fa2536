#include "image/dwarf/unit_table.h"

namespace sonde::image {

Bytes UnitTable::pack(TablePacker& packer, const LineTable& lines, const UnitScopes& scopes) {
  std::vector<PackedText> files;
  files.reserve(lines.files.size());
  for (const std::string& path : lines.files) files.push_back(packer.add_text(path));
  packer.add_array(lines.rows);
  packer.add_array(files);
  packer.add_array(scopes.scopes);
  packer.add_array(scopes.by_address.view().starts);
  packer.add_array(scopes.by_address.view().numbers);
  return packer.finish();
}

UnitTable::UnitTable(ByteSpan table, ByteSpan file)
    : table_(table, file),
      rows_(table_.take_array<LineRow>()),
      files_(table_.take_array<PackedText>()),
      scopes_(table_.take_array<Scope>()),
      scope_by_address_{table_.take_array<LinkAddress>(), table_.take_array<uint32_t>()} {}

std::vector<SourceFrame> UnitTable::frames_at(LinkAddress address) const {
  const auto after = std::ranges::upper_bound(rows_, address, {}, &LineRow::address);
  SourceFrame frame = after == rows_.begin() ? SourceFrame() : SourceFrame{{}, file(after[-1].file), after[-1].line};
  std::vector<SourceFrame> frames;
  // Each caller comes earlier than what is inlined into it.
  for (size_t number = scope_by_address_.find(address).value_or(Scope::none), limit = scopes_.size(); number < limit;) {
    const Scope& scope = scopes_[number];
    frames.push_back({table_.text(scope.function), frame.file, frame.line});
    frame = {{}, file(scope.call_file), scope.call_line};
    limit = std::exchange(number, scope.caller);
  }
  if (frames.empty() && !frame.file.empty()) return {frame};
  return frames;
}

}  // namespace sonde::image
