#include "runtimes/php/function.h"

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::runtimes::php {
namespace {

struct String {
  std::string text;
  uint64_t hash = 0;  // 0 if PHP has had no need of it.
};

// Bernstein's, with the highest bit set. Bytes above 127 are signed or not, by the machine and by where they stand.
bool may_have_hash(std::string_view text, uint64_t wanted) {
  uint64_t hash = 5381;
  for (const unsigned char byte : text) {
    if (byte > 127) return true;
    hash = hash * 33 + byte;
  }
  return (hash | 1ULL << 63) == wanted;
}

// The hash shows whether the text has been written over since the string was freed.
std::optional<String> read_string(const ProcessMemory& memory, uint64_t address) {
  struct Header {
    uint32_t references, type;
    uint64_t hash, size;
  };
  constexpr uint64_t max_size = 8192;
  const auto header = memory.read<Header>(address);
  if (!header || header->size > max_size) return std::nullopt;
  const auto bytes = memory.read_bytes(address + sizeof(Header), header->size + 1);
  if (!bytes || bytes->back() != std::byte{0}) return std::nullopt;
  const std::string_view text = as_text(*bytes).substr(0, header->size);
  if (header->hash != 0 && !may_have_hash(text, header->hash)) return std::nullopt;
  // The name of an anonymous class goes on after a NUL.
  return String{std::string(text.substr(0, text.find('\0'))), header->hash};
}

// "Parser.php", or "admin/index.php".
std::string_view file_label(std::string_view path) {
  const std::string_view name = base_name(path);
  if (name != "index.php" || name.size() == path.size()) return name;
  return path.substr(path.size() - name.size() - 1 - base_name(path.substr(0, path.size() - name.size() - 1)).size());
}

}  // namespace

std::optional<Function> read_function(const ProcessMemory& memory, const Layout& layout, const FunctionKey& key) {
  constexpr std::byte internal_type{1}, user_type{2}, eval_type{4};
  Bytes fields(layout.function_lines + 8);
  memory.read_some(key.address, fields);  // An internal function is shorter, and may end its mapping.
  const auto word = [&](int32_t offset) { return load<uint64_t>(&fields[offset]); };
  const auto number = [&](int32_t offset) { return load<uint32_t>(&fields[offset]); };
  if (fields[0] != internal_type && fields[0] != user_type && fields[0] != eval_type) return std::nullopt;

  const bool has_name = word(layout.function_name) != 0;
  const std::optional<String> name = has_name ? read_string(memory, word(layout.function_name)) : String();
  if (!name || name->hash != key.name_hash) return std::nullopt;
  const bool is_closure = name->text.find("{closure") != std::string::npos;
  Function function{.described = {name->text}, .is_internal = fields[0] == internal_type, .key = key};
  // A file that a method includes has the method's class too.
  if (has_name && !is_closure && word(layout.function_class) != 0) {
    const auto owner = read_string(memory, memory.read(word(layout.function_class) + layout.class_name).value_or(0));
    if (!owner) return std::nullopt;
    function.described.name = fmt::format("{}::{}", owner->text, name->text);
  }
  if (function.is_internal) {
    function.key = key.of_internal();
    return function;
  }

  const std::optional<String> file = read_string(memory, word(layout.function_file));
  if (!file || file->hash != key.file_hash || word(layout.function_lines) != key.lines) return std::nullopt;
  // Last, so that all the rest was read while it lived.
  if (memory.read(key.address + layout.function_name) != word(layout.function_name) ||
      memory.read(key.address + layout.function_lines) != key.lines) {
    return std::nullopt;
  }
  image::ScriptFunction& described = function.described;
  described.file = file->text;
  described.first_line = number(layout.function_lines);
  described.last_line = number(layout.function_lines + 4);
  if (is_closure) described.name = fmt::format("{{closure}} ({}:{})", file_label(file->text), described.first_line);
  if (!has_name) described.name = fmt::format("{{main}} ({})", file_label(file->text));
  function.opcodes = word(layout.function_opcodes);
  function.opcode_count = number(layout.function_opcode_count);
  // Each class has its own copy of a trait's method, and all that one line gives to eval has one file's name.
  const bool has_twins = (number(layout.function_flags) & (layout.from_trait_flag | layout.trampoline_flag)) != 0 ||
                         (has_name && !is_closure && file->text.ends_with("eval()'d code"));
  if (!has_twins && key.file_hash != 0) function.key = key.at_any_address();
  return function;
}

}  // namespace sonde::runtimes::php
