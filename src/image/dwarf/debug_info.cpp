#include "image/dwarf/debug_info.h"

namespace sonde::image {

template <typename Make>
ByteSpan DebugInfo::find_table(uint64_t number, Bytes& made, Make make) const {
  if (const ByteSpan kept = index_ ? index_->find(number) : ByteSpan(); !kept.empty()) return kept;
  UnitReader::Table table = make(*reader_.get([this] { return std::make_unique<UnitReader>(file_, source_); }));
  if (index_ && table.is_whole) index_->keep(number, table.bytes);
  return made = std::move(table.bytes);
}

DebugInfo::DebugInfo(std::shared_ptr<const ElfFile> file, const DebugSource& source)
    : file_(std::move(file)), source_(source) {
  constexpr uint64_t list_number = UINT64_MAX;  // A unit's number is its offset.
  constexpr uint64_t worth_keeping = 64 << 10;
  if (const Section* info = file_->section(".debug_info"); info && info->size >= worth_keeping)
    index_ = source.index("units", *file_, *file_);
  PackedTable list(find_table(list_number, made_list_, std::mem_fn(&UnitReader::list_units)), {});
  unit_offsets_ = list.take_array<uint64_t>();
  unit_by_address_ = {list.take_array<LinkAddress>(), list.take_array<uint32_t>()};
  units_ = std::make_unique<Lazy<std::unique_ptr<const Unit>>[]>(unit_offsets_.size());
}

std::vector<SourceFrame> DebugInfo::frames_at(LinkAddress address) const {
  const std::optional<uint32_t> number = unit_by_address_.find(address);
  const size_t place = UnitReader::first_number - number.value_or(0);
  if (!number || place >= unit_offsets_.size()) return {};
  const auto load_unit = [&, offset = unit_offsets_[place]] {
    Bytes made;
    const ByteSpan table = find_table(offset, made, [&](const UnitReader& reader) { return reader.read_unit(offset); });
    return std::make_unique<Unit>(Unit{std::move(made), UnitTable(table, file_->bytes())});
  };
  return units_[place].get(load_unit)->table.frames_at(address);
}

}  // namespace sonde::image
