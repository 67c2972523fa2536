#include "runtimes/v8/functions.h"

#include <charconv>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::runtimes::v8 {
namespace {

// JavaScript also ends lines at a lone carriage return and at two separators of Unicode.
template <typename Unit>
void add_line_ends(ByteSpan bytes, uint32_t first_character, bool& follows_return, std::vector<uint32_t>& ends) {
  constexpr uint32_t line_separator = 0x2028, paragraph_separator = 0x2029;
  if (sizeof(Unit) == 1 && !follows_return && as_text(bytes).find('\r') == std::string_view::npos) {
    const std::string_view text = as_text(bytes);
    for (size_t at = text.find('\n'); at != text.npos; at = text.find('\n', at + 1))
      ends.push_back(first_character + at);
    return;
  }
  for (size_t at = 0; at < bytes.size() / sizeof(Unit); ++at) {
    const uint32_t unit = load<Unit>(&bytes[at * sizeof(Unit)]);
    if (unit == '\n' && follows_return) ends.pop_back();
    if (unit == '\n' || unit == '\r' || unit == line_separator || unit == paragraph_separator)
      ends.push_back(first_character + at);
    follows_return = unit == '\r';
  }
}

}  // namespace

std::string file_of_script(std::string_view name) {
  constexpr std::string_view file_scheme = "file://", data_scheme = "data:";
  if (name.starts_with(data_scheme)) return std::string(data_scheme);  // The rest is the source itself.
  if (!name.starts_with(file_scheme)) return std::string(name);
  std::string path;
  for (size_t at = file_scheme.size(); at < name.size(); ++at) {
    uint8_t escaped = 0;
    const char* digits = name.data() + at + 1;
    const bool is_escape =
        name[at] == '%' && at + 2 < name.size() && std::from_chars(digits, digits + 2, escaped, 16).ptr == digits + 2;
    path += is_escape ? static_cast<char>(escaped) : name[at];
    at += is_escape ? 2 : 0;
  }
  return path;
}

uint32_t ScriptLines::line_of(int32_t character) const {
  if (first == 0 || character < 0) return 0;
  return first + (std::ranges::lower_bound(ends, static_cast<uint32_t>(character)) - ends.begin());
}

ScriptLines Functions::count_lines(const Object& script) {
  constexpr uint64_t max_characters = 128 << 20, max_lines = 8 << 20, characters_at_once = 64 << 10;
  const auto& at = heap_.layout().script;
  const auto pieces = heap_.pieces_of(heap_.object(script.at(at.source)));
  const int32_t lines_before = script.integer_at(at.first_line);
  if (!pieces || lines_before < 0) return {};
  ScriptLines lines{lines_before + 1U};
  uint32_t counted = 0;
  bool follows_return = false;
  Bytes buffer;
  for (const Characters& piece : *pieces) {
    if (uint64_t{counted} + piece.count > max_characters) return {};
    for (uint64_t done = 0; done < piece.count; done += characters_at_once) {
      buffer.resize(std::min(piece.count - done, characters_at_once) << piece.is_wide);
      if (heap_.memory().read_some(piece.address + (done << piece.is_wide), buffer) != buffer.size()) return {};
      (piece.is_wide ? add_line_ends<uint16_t> : add_line_ends<uint8_t>)(buffer, counted + done, follows_return,
                                                                         lines.ends);
      if (lines.ends.size() > max_lines) return {};
    }
    counted += piece.count;
  }
  return lines;
}

Functions::Script* Functions::script_of(const Object& shared_info) {
  constexpr int32_t script_in_debug_info = 3 * word_size;
  const Layout& at = heap_.layout();
  Object script = heap_.object(shared_info.at(at.shared_info.script));
  if (script.type != at.type.script && at.has_debug_info_for_script && script.at(word_size) == shared_info.pointer)
    script = heap_.object(script.at(script_in_debug_info));
  if (script.type != at.type.script) return nullptr;
  const std::pair key(script.pointer, script.integer_at(at.script.id));
  if (const auto known = scripts_.find(key); known != scripts_.end()) return &known->second;
  const auto name = name_at(script.at(at.script.name));
  if (!name) return nullptr;
  Script& added = scripts_[key] = {file_of_script(*name), std::make_shared<ScriptLines>(count_lines(script))};
  memory_size_ += sizeof added + added.file.size() + added.lines->ends.size() * sizeof(uint32_t);
  return &added;
}

// Where there is no name, V8 has an empty string, zero or `undefined`.
std::optional<std::string> Functions::name_at(std::optional<uint64_t> pointer) {
  if (!pointer) return std::nullopt;
  if (is_small_integer(*pointer)) return "";
  const Object name = heap_.object(*pointer);
  if (name.type == Object::no_type) return std::nullopt;
  return heap_.is_string(name) ? heap_.text(name) : "";
}

// After its variables a scope has optional fields, and flags that say which.
std::optional<Functions::Declaration> Functions::declaration_in_scope(const Object& scope) {
  constexpr int32_t has_class_variable = 1 << 10, has_name = 3 << 12, has_inferred_name = 1 << 14;
  constexpr int32_t kind_mask = 15, module_kind = 3;
  constexpr int64_t fewest_in_table = 75;  // So many variables have one table in place of their names.
  const auto& at = heap_.layout().scope;
  const int32_t flags = scope.at<int32_t>(at.flags);
  const int64_t locals = scope.integer_at(at.local_count);
  if (locals < 0) return std::nullopt;
  int64_t offset = at.first_local + (locals + (locals < fewest_in_table ? locals : 1)) * word_size;
  const auto next = [&] { return heap_.word(scope, std::exchange(offset, offset + word_size)); };
  if (at.counts_module_variables_first && (flags & kind_mask) == module_kind) next();
  if (flags & has_class_variable) next();
  std::optional<std::string> name = "";
  if (flags & has_name) {
    name = name_at(next());
    next();
  }
  if (flags & has_inferred_name) {
    const auto inferred = next();
    if (name && name->empty()) name = name_at(inferred);
  }
  if (at.positions != 0) offset = at.positions;
  const auto start = next(), end = next();
  if (!name || !start || !end || !is_small_integer(*start) || !is_small_integer(*end)) return std::nullopt;
  return Declaration{*std::move(name), small_integer(*start), small_integer(*end)};
}

std::optional<Functions::Declaration> Functions::declaration_without_code(const Object& name, const Object& data) {
  const Layout& at = heap_.layout();
  if (data.type < at.type.first_uncompiled || data.type > at.type.last_uncompiled) return std::nullopt;
  std::optional<std::string> text = heap_.is_string(name) ? heap_.text(name) : "";
  if (text && text->empty()) text = name_at(data.at(at.uncompiled.inferred_name));
  if (!text) return std::nullopt;
  return Declaration{*std::move(text), data.at<int32_t>(at.uncompiled.start), data.at<int32_t>(at.uncompiled.end)};
}

std::optional<Function> Functions::find(const Object& shared_info) {
  const Layout& at = heap_.layout();
  Script* script = shared_info.type == at.type.shared_info ? script_of(shared_info) : nullptr;
  if (!script) return std::nullopt;
  const auto number = shared_info.at<int32_t>(at.shared_info.literal_id);
  if (const auto known = script->functions.find(number); known != script->functions.end())
    return Function{known->second, script->lines};

  const Object scope = heap_.object(shared_info.at(at.shared_info.name_or_scope));
  auto declared = scope.type == at.type.scope_info
                      ? declaration_in_scope(scope)
                      : declaration_without_code(scope, heap_.object(shared_info.at(at.shared_info.data)));
  if (!declared || declared->start < 0 || declared->end < declared->start) return std::nullopt;
  const uint32_t first_line = script->lines->line_of(declared->start);
  if (declared->name.empty()) {
    const std::string_view file = script->file.empty() ? "eval" : base_name(script->file);
    declared->name =
        first_line == 0 ? fmt::format("(anonymous) ({})", file) : fmt::format("(anonymous) ({}:{})", file, first_line);
  }
  const image::PlacedFunction place =
      image_.add({std::move(declared->name), script->file, first_line, script->lines->line_of(declared->end)});
  script->functions[number] = place;
  memory_size_ += 2 * sizeof place;
  return Function{place, script->lines};
}

bool Functions::is_full() const {
  constexpr size_t max_memory = 64 << 20;
  return memory_size_ > max_memory;
}

void Functions::clear() {
  scripts_.clear();
  memory_size_ = 0;
}

}  // namespace sonde::runtimes::v8
