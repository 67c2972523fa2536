#include "runtimes/v8/builtins.h"

#include <elf.h>

#include "base/byte_reader.h"

namespace sonde::runtimes::v8 {
namespace {

// The address that a function of a few instructions returns, or indexes.
std::optional<LinkAddress> address_used_by(const RuntimeBinary& binary, std::string_view function) {
  constexpr std::string_view move_number = "\xb8", load_indexed = "\x48\x8b\x04\xc5", load_address = "\x48\x8d";
  constexpr uint8_t operand_mask = 0xc7, relative_operand = 5;
  const auto symbol = binary.find(function);
  const ByteSpan code = symbol ? ByteReader(binary.file().bytes_from(symbol->start)).take(symbol->size) : ByteSpan();
  for (size_t at = 0; at < code.size(); ++at) {
    const std::string_view rest = as_text(code.subspan(at));
    ByteReader reader(code.subspan(at));
    for (const std::string_view opcode : {move_number, load_indexed}) {
      if (!rest.starts_with(opcode)) continue;
      reader.take(opcode.size());
      return LinkAddress{reader.read<uint32_t>()};
    }
    if (as_text(reader.take(2)) == load_address && (reader.read<uint8_t>() & operand_mask) == relative_operand) {
      const int32_t distance = reader.read<int32_t>();
      return symbol->start + (code.size() - reader.remaining() + distance);
    }
  }
  return std::nullopt;
}

// From Node.js 24 the function that returns it is inlined, and only a file that is not stripped has its name.
std::optional<LinkAddress> find_blob(const RuntimeBinary& binary, std::string_view function, std::string_view name) {
  if (binary.exported().contains(function)) return address_used_by(binary, function);
  const auto symbol = binary.find(name);
  return symbol ? std::optional(symbol->start) : std::nullopt;
}

// In the order of their numbers. Empty if the table is not as expected.
std::vector<std::string_view> builtin_names(const image::ElfFile& file, LinkAddress table) {
  constexpr uint64_t max_builtins = 4096, row_size = 24;
  std::vector<uint64_t> pointers(max_builtins);
  ByteReader rows(file.bytes_from(table));
  for (uint64_t& pointer : pointers) pointer = ByteReader(rows.take(row_size)).read<uint64_t>();
  if (const image::Section* section = file.type() == ET_DYN ? file.section(".rela.dyn") : nullptr) {
    const image::Relocations relocations(file, *section);
    for (size_t index = 0; index < relocations.size(); ++index) {
      const image::Relocation relocation = relocations[index];
      const uint64_t offset = relocation.place - raw(table);
      if (offset < max_builtins * row_size && offset % row_size == 0) pointers[offset / row_size] = relocation.addend;
    }
  }
  std::vector<std::string_view> names;
  for (const uint64_t pointer : pointers) {
    names.push_back(text_until_nul(file.bytes_from(LinkAddress{pointer})));
    if (names.back() == "AbortExtraWideHandler") return names;
  }
  return {};
}

BuiltinTable::Role role_of(std::string_view name) {
  using enum BuiltinTable::Role;
  if (name.starts_with("InterpreterEntryTrampoline") || name == "BaselineLeaveFrame") return runs_function;
  if (name.starts_with("RecordWrite") || name.starts_with("EphemeronKeyBarrier")) return write_barrier;
  return name.starts_with("DeoptimizationEntry") ? deoptimizer : other;
}

// The rows start with a builtin's offset and length. The second builtin follows the first closely.
size_t placement_row_size(ByteSpan rows) {
  constexpr size_t largest_row = 64, alignment = 64;
  ByteReader reader(rows);
  reader.read<uint32_t>();
  const auto length = reader.read<uint32_t>();
  for (size_t size = 2 * sizeof length; size <= largest_row; size += sizeof length) {
    if (reader.read<uint32_t>() - length <= alignment) return size;
  }
  return 0;
}

}  // namespace

Result<BuiltinTable> BuiltinTable::read(const RuntimeBinary& binary) {
  constexpr size_t hashes_size = 24;
  const auto code = find_blob(binary, "_ZN2v88internal23DefaultEmbeddedBlobCodeEv", "v8_Default_embedded_blob_code_");
  const auto data = find_blob(binary, "_ZN2v88internal23DefaultEmbeddedBlobDataEv", "v8_Default_embedded_blob_data_");
  const auto names = address_used_by(binary, "_ZN2v88internal8Builtins4nameENS0_7BuiltinE");
  const auto unknown = [] { return fail({}, "the table of V8's builtins was not found in it"); };
  if (!code || !data || !names) return unknown();

  BuiltinTable table;
  ByteReader rows(binary.file().bytes_from(*data));
  rows.take(hashes_size);
  const size_t row_size = placement_row_size(rows.rest());
  bool is_handler = false;
  uint64_t size = 0;
  for (const std::string_view name : builtin_names(binary.file(), *names)) {
    ByteReader row(rows.take(row_size));
    const auto offset = row.read<uint32_t>();
    size = std::max(size, uint64_t{offset} + row.read<uint32_t>());
    is_handler |= name == "WideHandler";
    table.builtins_.push_back({offset, is_handler ? Role::handler : role_of(name)});
  }
  table.start_ = *code;
  table.code_ = ByteReader(binary.file().bytes_from(*code)).take(size);
  if (!rows.ok() || !is_handler || table.code_.empty()) return unknown();
  std::ranges::sort(table.builtins_, {}, &Builtin::offset);
  return table;
}

BuiltinTable::Role BuiltinTable::role_at(uint64_t offset) const {
  const auto next = std::ranges::upper_bound(builtins_, offset, {}, &Builtin::offset);
  return next == builtins_.begin() ? Role::other : next[-1].role;
}

BuiltinPlaces::BuiltinPlaces(const RuntimeProcess& process, const BuiltinTable& table)
    : memory_(process.memory), code_(table.code()), original_(raw(table.start()) + process.load_bias) {}

const BuiltinPlaces::Copy* BuiltinPlaces::copy_at(uint64_t address) const {
  const auto found =
      std::ranges::find_if(copies_, [&](const Copy& copy) { return address - copy.start < code_.size(); });
  return found == copies_.end() ? nullptr : &*found;
}

std::optional<uint64_t> BuiltinPlaces::offset_of(uint64_t address) const {
  if (address - original_ < code_.size()) return address - original_;
  const Copy* copy = copy_at(address);
  return copy ? std::optional(address - copy->start) : std::nullopt;
}

RuntimeAddress BuiltinPlaces::named_address(uint64_t address) const {
  const Copy* copy = copy_at(address);
  return RuntimeAddress{copy && !copy->is_in_file ? address - copy->start + original_ : address};
}

std::optional<uint64_t> BuiltinPlaces::search_copy(uint64_t address) const {
  constexpr uint64_t page_size = 4096;
  using Sample = std::array<std::byte, 128>;
  const auto is_at = [&](uint64_t offset, const std::optional<Sample>& sample) {
    return sample && as_text(code_.subspan(offset)).starts_with(as_text(*sample));
  };
  const uint64_t page = address / page_size * page_size;
  const auto sample = memory_.read<Sample>(page);
  for (uint64_t offset = 0; offset < code_.size(); offset += page_size) {
    if (is_at(offset, sample) && is_at(0, memory_.read<Sample>(page - offset))) return page - offset;
  }
  return std::nullopt;
}

void BuiltinPlaces::explore(uint64_t address, bool is_in_file) {
  // A copy shares no such region with other code.
  constexpr uint64_t region_size = 64 << 10;
  constexpr size_t max_regions = 1 << 16, max_copies = 256;
  if (address - original_ < code_.size()) return;
  if (const Copy* copy = copy_at(address)) {
    if (copy->is_in_file == is_in_file) return;
    copies_.erase(copies_.begin() + (copy - copies_.data()));  // Its worker has ended.
  }
  const uint64_t region = address / region_size * 2 + uint64_t{is_in_file};
  if (other_regions_.contains(region)) return;
  if (const auto start = search_copy(address)) {
    std::erase_if(copies_, [&](const Copy& old) { return old.start - *start + code_.size() < 2 * code_.size(); });
    if (copies_.size() == max_copies) copies_.erase(copies_.begin());
    copies_.push_back({*start, is_in_file});
  } else if (memory_.read(address)) {
    if (other_regions_.size() == max_regions) other_regions_.clear();
    other_regions_.insert(region);
  }
}

}  // namespace sonde::runtimes::v8
