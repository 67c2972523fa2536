#include "runtimes/cpython/objects.h"

#include "base/text.h"

namespace sonde::runtimes::cpython {
namespace {

constexpr size_t max_remembered = 4096;

}  // namespace

// By name and not by symbol, as a program that embeds Python has its own copy of each type that it refers to.
bool Objects::has_type(uint64_t object, std::string_view name) const {
  constexpr size_t max_name = 16;
  if (type_names_.size() == max_remembered) type_names_.clear();
  const auto [type, is_new] = type_names_.try_emplace(word(object, layout_.object_type));
  if (is_new) type->second = memory_.read_c_string(word(type->first, layout_.type_name), max_name).value_or("");
  return type->second == name;
}

// The allocator puts a pointer where a freed object had its count of references.
bool Objects::is_code(uint64_t object) const {
  const uint64_t references = word(object, 0);
  return static_cast<uint32_t>(references) != 0 && static_cast<uint16_t>(references >> 32) == 0 &&
         has_type(object, "code");
}

std::optional<std::string> Objects::string(uint64_t object) const {
  constexpr unsigned compact_flag = 1 << 5, ascii_flag = 1 << 6;
  const uint64_t state = word(object, layout_.string_state), width = state >> 2 & 7;
  if (!has_type(object, "str") || (state & compact_flag) == 0 || !std::has_single_bit(width)) return std::nullopt;
  const uint64_t length = std::min<uint64_t>(word(object, layout_.string_length), image::ScriptFunction::max_text);
  const auto units =
      memory_.read_bytes(object + ((state & ascii_flag) != 0 ? layout_.ascii_data : layout_.wide_data), length * width);
  if (!units) return std::nullopt;
  std::string text;
  for (size_t at = 0; at < units->size(); at += width) {
    char32_t character = 0;
    std::memcpy(&character, &(*units)[at], width);
    // That is how a file's name holds bytes that are not text.
    const bool is_escaped_byte = character >= 0xdc80 && character <= 0xdcff;
    is_escaped_byte ? text.push_back(static_cast<char>(character)) : append_utf8(text, character);
  }
  return text;
}

std::optional<Bytes> Objects::bytes(uint64_t object) const {
  constexpr uint64_t max_size = 4 << 20;
  const uint64_t size = word(object, layout_.object_size);
  return size <= max_size && has_type(object, "bytes") ? memory_.read_bytes(object + layout_.bytes_data, size)
                                                       : std::nullopt;
}

// No header describes the keys of a dictionary. In 3.9 and 3.10 they are these, then a hash table, and then the
// entries.
std::vector<Objects::DictEntry> Objects::entries_of(uint64_t dict) const {
  struct Keys {
    uint64_t references, table_size, look_up, usable, entry_count;
  };
  constexpr uint64_t max_table_size = 1 << 13;
  const uint64_t address = word(dict, layout_.dict_keys);
  const auto keys = memory_.read<Keys>(address);
  if (!keys || keys->table_size > max_table_size || keys->entry_count > keys->table_size) return {};
  std::vector<DictEntry> entries(keys->entry_count);
  const uint64_t table_bytes = keys->table_size * (keys->table_size <= UINT8_MAX ? 1 : 2);
  entries.resize(memory_.read_some(address + sizeof(Keys) + table_bytes, std::as_writable_bytes(std::span(entries))) /
                 sizeof(DictEntry));
  return entries;
}

const std::vector<uint64_t>& Objects::classes_among(uint64_t globals, std::span<const DictEntry> entries) {
  constexpr uint64_t is_metaclass = 1U << 31;
  if (modules_.size() == max_remembered) modules_.clear();
  Module& module = modules_[globals];
  if (module.global_count > entries.size()) module = {};
  for (const DictEntry& entry : entries.subspan(std::exchange(module.global_count, entries.size()))) {
    if ((word(word(entry.value, layout_.object_type), layout_.type_flags) & is_metaclass) != 0)
      module.class_dicts.push_back(word(entry.value, layout_.type_dict));
  }
  return module.class_dicts;
}

std::optional<std::string> Objects::method_name(uint64_t code, uint64_t name, uint64_t globals) {
  const auto runs_code = [&](uint64_t object) {
    return word(object, layout_.function_code) == code && has_type(object, "function");
  };
  // A property has its getter and setter first, and a static or class method its function.
  const auto function_in = [&](std::span<const DictEntry> entries) -> uint64_t {
    const auto entry = std::ranges::find(entries, name, &DictEntry::key);  // Names are interned.
    if (entry == entries.end()) return 0;
    if (runs_code(entry->value)) return entry->value;
    for (const int32_t offset : {layout_.object_size, layout_.object_size + 8}) {
      if (const uint64_t wrapped = word(entry->value, offset); runs_code(wrapped)) return wrapped;
    }
    return 0;
  };
  const std::vector<DictEntry> entries = entries_of(globals);
  if (function_in(entries) != 0) return std::nullopt;
  for (const uint64_t dict : classes_among(globals, entries)) {
    if (const uint64_t function = function_in(entries_of(dict))) return string(word(function, layout_.function_name));
  }
  return std::nullopt;
}

}  // namespace sonde::runtimes::cpython
