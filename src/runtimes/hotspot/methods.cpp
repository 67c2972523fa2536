#include "runtimes/hotspot/methods.h"

#include "runtimes/hotspot/java_names.h"

namespace sonde::runtimes::hotspot {

RuntimeAddress JavaMethod::address_at(uint64_t bytecode_index) const {
  const auto after = std::ranges::upper_bound(lines, bytecode_index, {}, &LineNumber::first_bytecode);
  if (after == lines.begin() || bytecode_index >= bytecode_size) return place.address_without_line();
  return place.address_of_line(std::prev(after)->number);
}

std::shared_ptr<const JavaMethod> Methods::find(uint64_t address) {
  const auto found = methods_.find(address);
  return found != methods_.end() && !found->second.freshness.has_expired() ? found->second.method : find_anew(address);
}

std::shared_ptr<const JavaMethod> Methods::find_anew(uint64_t address) {
  constexpr size_t max_held_bytes = 32 << 20;
  if (held_bytes_ > max_held_bytes) {
    methods_.clear();
    classes_.clear();
    held_bytes_ = 0;
    ++purge_count_;
  }
  const auto found = methods_.find(address);
  const Object header(memory_, address, layout_.method.size);
  // The last samples of a process are read after its end.
  if (!header) return found != methods_.end() ? found->second.method : nullptr;

  const auto& fields = layout_.const_method;
  const Object body(memory_, header[layout_.method.const_method], fields.size);
  const JavaClass* holder = body ? class_of(body[fields.pool]) : nullptr;
  if (!holder) return nullptr;
  const Identity identity = {header[layout_.method.const_method], holder->serial, body[fields.name_index],
                             body[fields.signature_index], body[fields.total_words]};
  if (found != methods_.end() && found->second.identity == identity) {
    found->second.freshness.renew();
    return found->second.method;
  }
  auto method = describe(header, body, *holder);
  if (!method) return nullptr;
  held_bytes_ += sizeof(Known) + sizeof(JavaMethod) + std::span(method->lines).size_bytes();
  methods_[address] = {method, identity, {}};
  return method;
}

const Methods::JavaClass* Methods::class_of(uint64_t pool) {
  const auto found = classes_.find(pool);
  if (found != classes_.end() && !found->second.freshness.has_expired()) return &found->second;

  const Object header(memory_, pool, layout_.pool.size);
  const uint64_t holder = header ? header[layout_.pool.holder] : 0;
  auto name = symbol_at(read_field(memory_, holder, layout_.klass.name));
  if (!name) return nullptr;
  const uint64_t length = header[layout_.pool.length];
  if (found != classes_.end() && found->second.name == *name && found->second.pool_length == length) {
    found->second.freshness.renew();
    return &found->second;
  }
  // A class that has been redefined has a new pool, while its old methods may still run.
  if (read_field(memory_, read_field(memory_, holder, layout_.klass.pool), layout_.pool.holder) != holder)
    return nullptr;
  std::string source = source_path(*name, symbol_in(pool, length, header[layout_.pool.source_file_index]).value_or(""));
  held_bytes_ += sizeof(JavaClass) + name->size() + source.size();
  return &(classes_[pool] = {std::move(*name), std::move(source), length, ++last_serial_, {}});
}

std::optional<std::string> Methods::symbol_at(uint64_t address) const {
  constexpr size_t usual_size = 256;
  const auto& fields = layout_.symbol;
  Bytes bytes(usual_size);
  bytes.resize(memory_.read_some(address, bytes));
  if (bytes.size() < fields.length.offset + sizeof(uint16_t)) return std::nullopt;
  const size_t size = fields.body.offset + load<uint16_t>(&bytes[fields.length.offset]);
  if (size > bytes.size()) bytes = memory_.read_bytes(address, size).value_or(Bytes());
  if (size > bytes.size()) return std::nullopt;
  // The encoding of class files has no NUL.
  const std::string_view text = as_text(bytes).substr(0, size).substr(fields.body.offset);
  return text.empty() || text.find('\0') != text.npos ? std::nullopt : std::optional(std::string(text));
}

std::optional<std::string> Methods::symbol_in(uint64_t pool, uint64_t pool_length, uint64_t index) const {
  if (index == 0 || index >= pool_length) return std::nullopt;
  return symbol_at(memory_.read(pool + layout_.pool.size + index * sizeof(uint64_t)).value_or(0));
}

// The table follows the bytecodes.
std::vector<LineNumber> Methods::read_lines(const JavaMethod& method, uint64_t end) const {
  constexpr uint64_t max_size = 256 << 10;
  const uint64_t start = method.bytecodes + method.bytecode_size;
  const Bytes table = memory_.read_bytes(start, std::min(end - start, max_size)).value_or(Bytes());
  return parse_line_numbers(table, layout_.version, method.bytecode_size);
}

std::shared_ptr<const JavaMethod> Methods::describe(const Object& header, const Object& body, const JavaClass& holder) {
  constexpr uint64_t native_flag = 0x100, has_lines_flag = 1;
  const auto& fields = layout_.const_method;
  const auto name = symbol_in(body[fields.pool], holder.pool_length, body[fields.name_index]);
  const auto descriptor = symbol_in(body[fields.pool], holder.pool_length, body[fields.signature_index]);
  if (!name || !descriptor || !descriptor->starts_with('(')) return nullptr;

  const uint64_t start = header[layout_.method.const_method];
  auto method = std::make_shared<JavaMethod>();
  method->is_native = (header[layout_.method.access_flags] & native_flag) != 0;
  method->bytecodes = start + fields.size;
  method->bytecode_size = body[fields.code_size];
  if (body[fields.flags] & has_lines_flag)
    method->lines = read_lines(*method, start + body[fields.total_words] * sizeof(uint64_t));

  image::ScriptFunction function{.name = method_title(holder.name, *name, *descriptor), .file = holder.source};
  if (!method->lines.empty()) {
    const auto [first, last] = std::ranges::minmax(method->lines, {}, &LineNumber::number);
    function.first_line = first.number;
    function.last_line = last.number;
  }
  method->place = functions_.add(std::move(function));
  return method;
}

}  // namespace sonde::runtimes::hotspot
