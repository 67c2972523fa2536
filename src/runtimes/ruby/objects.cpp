#include "runtimes/ruby/objects.h"

#include "base/text.h"

namespace sonde::runtimes::ruby {
namespace {

enum class Type : uint8_t {
  plain_class = 2,
  module = 3,
  string = 5,
  array = 7,
  internal = 0x1a,
  included_module = 0x1c
};

// How strings and arrays start.
struct Header {
  uint64_t flags = 0, object_class = 0;
  std::array<uint64_t, 3> words{};

  bool is(Type type) const { return (flags & 0x1f) == static_cast<uint8_t>(type); }
};

constexpr int32_t first_field = 16;
constexpr uint64_t storage_flag = 1 << 13;  // An array with it holds its elements itself. A string with it does not.
constexpr uint64_t max_variables = 256;

Header header_of(const ProcessMemory& memory, uint64_t object) {
  constexpr uint64_t first_address = 4096;
  return object < first_address || object % 8 != 0 ? Header() : memory.read<Header>(object).value_or(Header());
}

}  // namespace

std::optional<std::string> Objects::string(uint64_t object) const {
  const Header header = header_of(process_.memory, object);
  if (!header.is(Type::string)) return std::nullopt;
  const bool is_embedded = (header.flags & storage_flag) == 0;
  const uint64_t size =
      is_embedded && layout_.string_embedded == first_field ? header.flags >> 14 & 31 : header.words[0];
  const auto bytes = process_.memory.read_bytes(is_embedded ? object + layout_.string_embedded : header.words[1],
                                                std::min<uint64_t>(size, image::ScriptFunction::max_text));
  return bytes ? std::optional(std::string(as_text(*bytes))) : std::nullopt;
}

uint64_t Objects::element(uint64_t array, uint64_t index) const {
  const Header header = header_of(process_.memory, array);
  const bool is_embedded = (header.flags & storage_flag) != 0;
  const uint64_t size = is_embedded ? header.flags >> 15 & (layout_.version == 301 ? 3 : 127) : header.words[0];
  if (!header.is(Type::array) || index >= size) return 0;
  return word((is_embedded ? array + first_field : header.words[2]) + 8 * index, 0);
}

// A string, or a pair of the path as it was given and the real one, which may be nil.
std::optional<std::string> Objects::path(uint64_t object) const {
  if (auto only = string(object)) return only;
  if (auto real = string(element(object, 1))) return real;
  return string(element(object, 0));
}

bool Objects::is_method_entry(uint64_t object) const {
  constexpr uint64_t method_entry = 6;
  const Header header = header_of(process_.memory, object);
  return header.is(Type::internal) && (header.flags >> 12 & 15) == method_entry;
}

// An array of arrays, which hold a string and a symbol for each serial number. An operator is its own serial number.
std::optional<std::string> Objects::name_in(uint64_t id_table, uint64_t id) const {
  constexpr uint64_t above_operators = 256, ids_per_array = 512;
  const uint64_t serial = id < above_operators ? id : id >> 4;
  return string(element(element(id_table, serial / ids_per_array), serial % ids_per_array * 2));
}

// No version exports it. It is known by its shape, among the library's data, and by what it says of two operators.
uint64_t Objects::find_id_table() const {
  struct Symbols {
    uint64_t count, by_name, by_id;
  };
  constexpr uint64_t max_data = 1 << 20, fewest_ids = 256, most_ids = 1 << 28;
  const image::Section* section = process_.binary.file().section(".data");
  if (!section) return 0;
  const uint64_t start = raw(section->address) + process_.load_bias;
  const Bytes data = process_.memory.read_bytes(start, std::min(section->size, max_data)).value_or(Bytes());
  for (size_t at = -start % 8; at + sizeof(Symbols) <= data.size(); at += 8) {
    Symbols symbols{};
    std::memcpy(&symbols, &data[at], sizeof symbols);
    if (symbols.count >= fewest_ids && symbols.count < most_ids && symbols.by_name != 0 &&
        name_in(symbols.by_id, '+') == "+" && name_in(symbols.by_id, '%') == "%") {
      return start + at + offsetof(Symbols, by_id);
    }
  }
  return 0;
}

// A symbol that names a method or a variable is never freed.
std::optional<std::string> Objects::name_of_id(uint64_t id) {
  constexpr size_t max_ids = 1 << 14;
  if (const auto known = id_names_.find(id); known != id_names_.end()) return known->second;
  if (id_table_ == 0 && searches_left_ > 0) {
    --searches_left_;
    id_table_ = find_id_table();
  }
  std::optional<std::string> name = name_in(word(id_table_, 0), id);
  if (id_names_.size() == max_ids) id_names_.clear();
  if (name) id_names_[id] = *name;
  return name;
}

// In 3.1: a hash table whose entries lie in a row.
uint64_t Objects::variable_in_table(uint64_t owner, std::string_view name) {
  struct Entry {
    uint64_t hash, id, value;
  };
  constexpr int32_t table_end = 40, table_entries = 48;
  constexpr uint64_t deleted = UINT64_MAX;
  const uint64_t table = word(word(owner, layout_.class_extension), layout_.class_variables);
  std::vector<Entry> entries(std::min(word(table, table_end), max_variables));
  process_.memory.read_some(word(table, table_entries), std::as_writable_bytes(std::span(entries)));
  const auto found = std::ranges::find_if(
      entries, [&](const Entry& entry) { return entry.hash != deleted && name_of_id(entry.id) == name; });
  return found == entries.end() ? 0 : found->value;
}

// In 3.2: an array, and a chain of shapes that each say which variable was added last.
uint64_t Objects::variable_by_shape(uint64_t owner, std::string_view name) {
  struct Shape {
    uint64_t children, id;
    uint32_t variable_count, capacity, type, parent;
  };
  const uint64_t shapes = word(word(raw(build_.vm_pointer) + process_.load_bias, 0), layout_.vm_shapes);
  uint64_t number = word(owner, 0) >> 32;
  for (uint64_t step = 0; step < max_variables; ++step) {
    const auto shape = process_.memory.read<Shape>(shapes + number * sizeof(Shape));
    if (!shape || shape->variable_count == 0) break;
    if (name_of_id(shape->id) == name)
      return word(word(owner, layout_.class_variables), 8 * (shape->variable_count - 1LL));
    number = shape->parent;
  }
  return 0;
}

uint64_t Objects::field_of_class(uint64_t owner, int32_t offset, std::string_view variable) {
  if (offset != 0) return word(owner, offset);
  return layout_.vm_shapes != 0 ? variable_by_shape(owner, variable) : variable_in_table(owner, variable);
}

std::string Objects::qualifier(uint64_t owner) {
  constexpr int max_stand_ins = 4;
  Header header = header_of(process_.memory, owner);
  // Where a module is included, or something is prepended, a stand-in holds the methods.
  for (int step = 0; step < max_stand_ins && header.is(Type::included_module); ++step) {
    owner = header.object_class;
    header = header_of(process_.memory, owner);
  }
  const bool is_singleton = header.is(Type::plain_class) && (header.flags & layout_.singleton_flag) != 0;
  if (is_singleton) {
    owner = field_of_class(owner, layout_.class_attached, "__attached__");
    header = header_of(process_.memory, owner);
  }
  if (!header.is(Type::plain_class) && !header.is(Type::module)) return {};
  const std::string name = string(field_of_class(owner, layout_.class_name, "__classpath__")).value_or("");
  // A class inside one without a name has an address in its own.
  return name.empty() || name.starts_with('#') ? "" : name + (is_singleton ? '.' : '#');
}

}  // namespace sonde::runtimes::ruby
