#include "image/go/go_table.h"

#include <elf.h>

#include <ranges>

#include "image/elf/elf_tables.h"
#include "image/unwind/leb128.h"

namespace sonde::image {
namespace {

constexpr uint32_t go_1_18_magic = 0xfffffff0;
constexpr uint32_t go_1_20_magic = 0xfffffff1;
constexpr size_t go_row_size = 8;  // The offsets of a function's code and of its description.

// Offsets in a function's description.
namespace go_field {
constexpr size_t name = 4, frame_sizes = 16, files = 20, lines = 24, table_count = 28, unit = 32;
}
constexpr uint32_t go_inline_indexes = 2;  // Among its tables of values.
constexpr uint32_t go_inline_tree = 3;     // Among its data.

ByteReader reader_at(ByteSpan bytes, uint64_t offset) {
  ByteReader reader(bytes);
  reader.take(offset);
  return reader;
}

uint32_t go_number(ByteSpan bytes, uint64_t offset) { return reader_at(bytes, offset).read<uint32_t>(); }

}  // namespace

GoTable::GoTable(ByteSpan table, LinkAddress text) {
  ByteReader header(table);
  const auto magic = header.read<uint32_t>();
  const auto padding = header.read<uint16_t>();
  instruction_unit_ = header.read<uint8_t>();
  const auto pointer_size = header.read<uint8_t>();
  const auto word = [&] { return pointer_size == 4 ? header.read<uint32_t>() : header.read<uint64_t>(); };
  const uint64_t count = word();
  word();  // The number of files.
  text_ = LinkAddress{word()};
  if (raw(text_) == 0) text_ = text;
  for (ByteSpan* part : {&names_, &units_, &files_, &values_, &functions_}) *part = reader_at(table, word()).rest();

  is_before_1_20_ = magic == go_1_18_magic;
  fixed_size_ = is_before_1_20_ ? 40 : 44;
  // One more row gives the end of the last function.
  if (header.ok() && (is_before_1_20_ || magic == go_1_20_magic) && padding == 0 && raw(text_) != 0 &&
      (pointer_size == 4 || pointer_size == 8) &&
      count < std::min<size_t>(functions_.size() / go_row_size, INT32_MAX)) {
    count_ = count;
  }
}

std::optional<GoTable::Function> GoTable::function(uint32_t row) const {
  const uint32_t start = go_number(functions_, row * go_row_size), end = go_number(functions_, (row + 1) * go_row_size);
  const ByteSpan description = reader_at(functions_, go_number(functions_, row * go_row_size + 4)).rest();
  if (description.size() < fixed_size_ || end <= start) return std::nullopt;
  const auto flags = load<uint8_t>(&description[fixed_size_ - 3]);
  return Function{.range = {text_ + start, end - start},
                  .name = reader_at(names_, go_number(description, go_field::name)).read_c_string(),
                  .starts_stack = (flags & 1) != 0,
                  .switches_stacks = (flags & 2) != 0,
                  .description = description};
}

std::optional<GoTable::Function> GoTable::find(LinkAddress address) const {
  const auto start_of = [&](uint32_t row) { return text_ + load<uint32_t>(&functions_[row * go_row_size]); };
  const auto rows = std::views::iota(uint32_t{0}, count_);
  const auto before = static_cast<uint32_t>(std::ranges::upper_bound(rows, address, {}, start_of) - rows.begin());
  return before == 0 || address >= start_of(before) ? std::nullopt : function(before - 1);
}

// The values are pairs: a change, with its sign in the lowest bit, and how much code the new value holds for.
std::optional<int32_t> GoTable::value_at(uint32_t values, const Function& function, LinkAddress address,
                                         uint64_t* steps_left) const {
  if (values == 0 || address < function.range.start) return std::nullopt;
  ByteReader reader = reader_at(values_, values);
  uint64_t value = UINT64_MAX;
  for (LinkAddress end = function.range.start; end <= address;) {
    if (steps_left && *steps_left == 0) return std::nullopt;
    if (steps_left) --*steps_left;
    const uint64_t change = read_uleb128(reader);
    if (!reader.ok() || (change == 0 && end != function.range.start)) return std::nullopt;
    value += (change >> 1) ^ -(change & 1);
    const LinkAddress next = end + read_uleb128(reader) * instruction_unit_;
    if (next <= std::exchange(end, next)) return std::nullopt;
  }
  return value <= INT32_MAX ? std::optional<int32_t>(value) : std::nullopt;
}

std::optional<uint64_t> GoTable::frame_size(const Function& function, LinkAddress address) const {
  return value_at(go_number(function.description, go_field::frame_sizes), function, address);
}

// C code that was linked in has no row, and so seems to be the end of the function before it. That has no lines there.
std::vector<Symbol> GoTable::symbols() const {
  constexpr uint64_t max_padding = 64;
  std::vector<Symbol> all;
  uint64_t steps_left = 16 * values_.size();  // Rows can share their lines, which would make this quadratic.
  for (uint32_t row = 0; row < count_; ++row) {
    const std::optional<Function> found = function(row);
    if (!found || found->name.empty()) continue;
    const uint32_t lines = go_number(found->description, go_field::lines);
    const auto has_line = [&](uint64_t offset) {
      return steps_left == 0 || value_at(lines, *found, found->range.start + offset, &steps_left).has_value() ||
             steps_left == 0;
    };
    uint64_t size = found->range.size;
    if (size > max_padding && lines != 0 && !has_line(size - max_padding - 1)) {
      const auto offsets = std::views::iota(uint32_t{0}, static_cast<uint32_t>(size));
      size = std::ranges::partition_point(offsets, has_line) - offsets.begin();
    }
    if (size > 0) all.push_back({found->range.start, size, found->name});
  }
  return all;
}

std::optional<int32_t> GoTable::inline_index(const Function& function, LinkAddress address) const {
  if (go_number(function.description, go_field::table_count) <= go_inline_indexes) return std::nullopt;
  return value_at(go_number(function.description, fixed_size_ + 4 * size_t{go_inline_indexes}), function, address);
}

std::optional<GoTable::InlinedCall> GoTable::inlined_call(const Function& function, int32_t index) const {
  if (load<uint8_t>(&function.description[fixed_size_ - 1]) <= go_inline_tree) return std::nullopt;
  const uint64_t tables = go_number(function.description, go_field::table_count);
  const uint32_t tree = go_number(function.description, fixed_size_ + 4 * (tables + go_inline_tree));
  ByteReader reader =
      reader_at(function_data_, tree + (is_before_1_20_ ? 20 * uint64_t(index) + 12 : 16 * uint64_t(index) + 4));
  const InlinedCall call{reader.read<uint32_t>(), reader.read<uint32_t>()};
  const bool starts_name = call.name < names_.size() && (call.name == 0 || names_[call.name - 1] == std::byte{0});
  if (!reader.ok() || !starts_name || call.offset >= function.range.size) return std::nullopt;
  return call;
}

bool GoTable::try_function_data(ByteSpan data) {
  constexpr int wanted_proofs = 16;
  constexpr uint32_t max_rows = 2000;
  function_data_ = data;
  int proofs = 0;
  for (uint32_t row = 0; row < std::min(count_, max_rows) && proofs < wanted_proofs; ++row) {
    const std::optional<Function> found = function(row);
    const auto index = found ? inline_index(*found, found->range.start + found->range.size / 2) : std::nullopt;
    if (!index) continue;
    const std::optional<InlinedCall> call = inlined_call(*found, *index);
    if (!call || call->offset == 0) break;
    ++proofs;
  }
  if (proofs < wanted_proofs) function_data_ = {};
  return proofs == wanted_proofs;
}

SourceFrame GoTable::position_at(const Function& function, LinkAddress address) const {
  const auto file = value_at(go_number(function.description, go_field::files), function, address);
  const auto line = value_at(go_number(function.description, go_field::lines), function, address);
  if (!file || !line) return {};
  const uint32_t name = go_number(units_, 4 * (uint64_t{go_number(function.description, go_field::unit)} + *file));
  return {{}, reader_at(files_, name).read_c_string(), static_cast<uint32_t>(*line)};
}

std::vector<SourceFrame> GoTable::frames_at(LinkAddress address) const {
  const std::optional<Function> found = find(address);
  if (!found || position_at(*found, address).file.empty()) return {};
  std::vector<SourceFrame> frames;
  // A call comes after the one that it is inlined into.
  for (int32_t inner = INT32_MAX;;) {
    const int32_t index = inline_index(*found, address).value_or(INT32_MAX);
    const std::optional<InlinedCall> call =
        index < std::exchange(inner, index) ? inlined_call(*found, index) : std::nullopt;
    if (!call) break;
    frames.push_back(position_at(*found, address));
    frames.back().function = reader_at(names_, call->name).read_c_string();
    address = found->range.start + call->offset;
  }
  frames.push_back(position_at(*found, address));
  frames.back().function = found->name;
  return frames;
}

namespace {

// The runtime's description of the program, which starts with the addresses of the table and of its first part.
class GoModule {
 public:
  static constexpr size_t text = 22;
  // Where the address of the functions' data is differs between releases.
  static constexpr size_t first_function_data = 36, last_function_data = 48;

  GoModule(const ElfFile& file, ByteSpan table) : file_(file), word_size_(file.is_64_bit() ? 8 : 4) {
    if (const Section* own = file.section(".go.module")) {
      start_ = own->address;
    } else if (const std::optional<LinkAddress> address = file.link_address(FileOffset{offset_of(table)})) {
      start_ = find_pointer_to(raw(*address));
    }
  }

  uint64_t word(size_t index) const { return start_ ? pointer_at(*start_ + index * word_size_) : 0; }

 private:
  uint64_t offset_of(ByteSpan part) const { return static_cast<uint64_t>(part.data() - file_.bytes().data()); }

  // Some linkers leave an address out of a position-independent program's data, and give only its relocation.
  template <typename Test>
  std::optional<Relocation> find_relocation(Test is_wanted) const {
    for (const Section& section : file_.sections()) {
      const Relocations relocations(file_, section);
      for (size_t index = 0; index < relocations.size(); ++index) {
        if (const Relocation each = relocations[index]; each.symbol == 0 && is_wanted(each)) return each;
      }
    }
    return std::nullopt;
  }

  uint64_t stored_at(LinkAddress address) const {
    ByteReader reader(file_.bytes_from(address));
    return word_size_ == 4 ? reader.read<uint32_t>() : reader.read<uint64_t>();
  }

  uint64_t pointer_at(LinkAddress address) const {
    if (const uint64_t stored = stored_at(address)) return stored;
    const auto found = find_relocation([&](const Relocation& each) { return each.place == raw(address); });
    return found ? found->addend : 0;
  }

  std::optional<LinkAddress> find_pointer_to(uint64_t table) const {
    constexpr uint64_t max_header_size = 256;
    const auto is_module = [&](LinkAddress at) { return pointer_at(at + word_size_) - table - 1 < max_header_size; };
    const std::string_view wanted = as_text(std::as_bytes(std::span(&table, 1))).substr(0, word_size_);
    for (const Segment& segment : file_.segments()) {
      if (segment.type != PT_LOAD || !(segment.flags & PF_W)) continue;
      const std::string_view data = as_text(file_.bytes_from(segment.address));
      for (size_t at = data.find(wanted); at != data.npos; at = data.find(wanted, at + 1)) {
        if (stored_at(segment.address + at + word_size_) - table - 1 < max_header_size) return segment.address + at;
      }
    }
    const auto found =
        find_relocation([&](const Relocation& each) { return static_cast<uint64_t>(each.addend) == table; });
    return found && is_module(LinkAddress{found->place}) ? std::optional(LinkAddress{found->place}) : std::nullopt;
  }

  const ElfFile& file_;
  size_t word_size_;
  std::optional<LinkAddress> start_;
};

bool has_go_note(const ElfFile& file) {
  constexpr std::string_view type_and_name("\4\0\0\0Go\0\0", 8);
  return std::ranges::any_of(file.segments(), [&](const Segment& segment) {
    return segment.type == PT_NOTE &&
           as_text(file.bytes_from(segment.address)).substr(0, segment.file_size).find(type_and_name) !=
               std::string_view::npos;
  });
}

// An external linker merges the table's section into another, and a file may have lost its section headers.
ByteSpan go_table_bytes(const ElfFile& file) {
  if (file.byte_order() != ByteOrder::native) return {};
  for (const std::string_view name : {".gopclntab", ".data.rel.ro.gopclntab"}) {
    if (file.section(name)) return file.contents(name);
  }
  if (!file.section(".go.buildinfo") && !has_go_note(file)) return {};
  constexpr std::string_view after_first_byte("\xff\xff\xff\0\0", 5);
  for (const Segment& segment : file.segments()) {
    const ByteSpan bytes = segment.type == PT_LOAD ? file.bytes_from(segment.address) : ByteSpan();
    const std::string_view text = as_text(bytes);
    for (size_t at = text.find(after_first_byte, 1); at != text.npos; at = text.find(after_first_byte, at + 1)) {
      if ((raw(segment.address) + at - 1) % 4 == 0 && !GoTable(bytes.subspan(at - 1), LinkAddress{1}).empty())
        return bytes.subspan(at - 1);
    }
  }
  return {};
}

}  // namespace

GoTable find_go_table(const ElfFile& file) {
  const ByteSpan bytes = go_table_bytes(file);
  const GoTable table(bytes);
  if (bytes.empty() || !table.empty()) return table;
  return GoTable(bytes, LinkAddress{GoModule(file, bytes).word(GoModule::text)});
}

void add_go_inlines(const ElfFile& file, GoTable& table) {
  if (table.empty()) return;
  const GoModule module(file, go_table_bytes(file));
  for (size_t index = GoModule::first_function_data; index <= GoModule::last_function_data; ++index) {
    if (table.try_function_data(file.bytes_from(LinkAddress{module.word(index)}))) return;
  }
}

}  // namespace sonde::image
