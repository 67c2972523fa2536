#include "runtimes/v8/bytecodes.h"

#include <absl/hash/hash.h>

namespace sonde::runtimes::v8 {

RuntimeAddress Bytecode::address_at(std::optional<int32_t> offset) const {
  if (!offset || *offset < -1 || *offset >= std::ssize(instructions)) return function.place.address_without_line();
  return *offset < 0 ? function.first_address() : function.address_at(positions.at(*offset).character);
}

Object Bytecodes::bytecode_in(uint64_t data) {
  const Layout& at = heap_.layout();
  Object found = heap_.object(data);
  if (found.type == at.type.code) found = heap_.object(found.at(at.code.data));
  if (found.type == at.type.interpreter_data) found = heap_.object(found.at(word_size));
  if (found.type != at.type.bytecode) found.type = Object::no_type;
  return found;
}

// Its length, the addresses of its tables and its first instructions. The header ends with a count that changes.
size_t Bytecodes::fingerprint_of(const Object& array) const {
  constexpr size_t steady_header_size = 48;
  const Layout& at = heap_.layout();
  const std::string_view bytes = as_text(array.bytes).substr(0, array.size);
  const std::string_view instructions = bytes.substr(std::min<size_t>(at.bytecode.instructions, bytes.size()));
  return absl::HashOf(bytes.substr(0, steady_header_size), instructions.substr(0, array.integer_at(at.array_length)));
}

std::optional<Function> Bytecodes::function_of(const Object& array, const FunctionClues& clues) {
  const Layout& at = heap_.layout();
  for (const auto& [holder, offset] : {std::pair(clues.function, at.shared_info_in_function),
                                       std::pair(clues.feedback_vector, at.shared_info_in_feedback)}) {
    // A function that has been moved leaves this field behind.
    const auto pointer = is_pointer(holder) ? heap_.memory().read(holder - 1 + offset) : std::nullopt;
    const Object shared_info = heap_.object(pointer.value_or(0));
    if (shared_info.type != at.type.shared_info) continue;
    const uint64_t data = shared_info.at(at.shared_info.data);
    if (data == array.pointer || bytecode_in(data).pointer == array.pointer) return functions_.find(shared_info);
  }
  return std::nullopt;
}

const Bytecode* Bytecodes::find(uint64_t pointer, const FunctionClues& clues, Moment now) {
  const Layout& at = heap_.layout();
  const auto found = entries_.find(pointer);
  Entry* known = found == entries_.end() ? nullptr : &found->second;
  if (known && !known->freshness.needs_check(clues.function, now)) return &known->bytecode;

  const Object array = heap_.object(pointer);
  // With the page or the whole process gone, nothing else has taken its place.
  if (known && (array.size == 0 || fingerprint_of(array) == known->fingerprint)) {
    known->freshness.note_check(now);
    known->freshness.note_function(clues.function);
    return &known->bytecode;
  }
  auto function = array.type == at.type.bytecode ? function_of(array, clues) : std::nullopt;
  auto instructions =
      function ? heap_.bytes(array, at.bytecode.instructions, array.integer_at(at.array_length)) : std::nullopt;
  if (!instructions) return known && known->freshness.has_seen(clues.function) ? &known->bytecode : nullptr;

  PositionTable positions(heap_.byte_array(array.at(at.bytecode.positions)).value_or(Bytes()));
  memory_size_ += sizeof(Entry) + instructions->size() + positions.memory_size();
  Entry& entry = entries_[pointer] = {{*std::move(function), *std::move(instructions), std::move(positions)},
                                      fingerprint_of(array)};
  entry.freshness.note_check(now);
  entry.freshness.note_function(clues.function);
  return &entry.bytecode;
}

std::optional<Bytecode> Bytecodes::read_of_function(const Object& shared_info) {
  const Layout& at = heap_.layout();
  auto function = functions_.find(shared_info);
  if (!function) return std::nullopt;
  const Object array = bytecode_in(shared_info.at(at.shared_info.data));
  if (array.type != at.type.bytecode) return Bytecode{*std::move(function)};
  return Bytecode{*std::move(function),
                  heap_.bytes(array, at.bytecode.instructions, array.integer_at(at.array_length)).value_or(Bytes()),
                  PositionTable(heap_.byte_array(array.at(at.bytecode.positions)).value_or(Bytes()))};
}

bool Bytecodes::is_full() const {
  constexpr size_t max_memory = 64 << 20;
  return memory_size_ > max_memory;
}

void Bytecodes::clear() {
  entries_.clear();
  memory_size_ = 0;
}

}  // namespace sonde::runtimes::v8
