#include "runtimes/v8/compiled_code.h"

#include "base/byte_reader.h"

namespace sonde::runtimes::v8 {

ByteSpan CompiledCode::bytes_from(uint64_t address) const {
  return ByteSpan(instructions).subspan(std::min<uint64_t>(address - start, instructions.size()));
}

CompiledCodes::Entry* CompiledCodes::entry_at(uint64_t address) {
  const auto next = by_start_.upper_bound(address);
  Entry* entry = next == by_start_.begin() ? nullptr : &std::prev(next)->second;
  return entry && !entry->code.bytes_from(address).empty() ? entry : nullptr;
}

// With the page or the whole process gone, nothing else has taken its place.
bool CompiledCodes::is_unchanged(const Entry& entry) const {
  const uint64_t header = entry.code.start - heap_.layout().code.stream_header_size;
  const auto now = heap_.memory().read_bytes(header, entry.fingerprint.size());
  return !now || *now == entry.fingerprint;
}

// Code that was first read lately may be younger than the sample. The frame's function shows that, unless it is one of
// the short-lived closures, whose places soon hold others.
bool CompiledCodes::belongs_elsewhere(const Entry& entry, uint64_t function, Moment now) {
  constexpr std::chrono::seconds longest_delay(1);
  if (!entry.code.function || now - entry.first_read > longest_delay || !is_pointer(function)) return false;
  const Layout& at = heap_.layout();
  const uint64_t pointer = heap_.memory().read(function - 1 + at.shared_info_in_function).value_or(0);
  if (pointer == entry.code.shared_info || heap_.is_young(function)) return false;
  const auto other = functions_.find(heap_.object(pointer));
  return other && other->place.start != entry.code.function->place.start;
}

// Instructions follow a header with a map and a pointer to their Code object, which points back to it.
std::optional<CompiledCodes::Found> CompiledCodes::search_before(uint64_t address) {
  constexpr uint64_t alignment = 32, page_size = 4096, max_distance = 2 << 20, largest_read = 32 << 10;
  constexpr int max_candidates = 16;
  const Layout& at = heap_.layout();
  const uint64_t header_size = at.code.stream_header_size;
  uint64_t header = address / alignment * alignment - header_size;
  uint64_t read_size = page_size;
  for (int candidates = 0; address - header < max_distance;) {
    const uint64_t end = header + 2 * word_size;
    uint64_t first = (end - 1) / read_size * read_size;
    auto bytes = heap_.memory().read_bytes(first, end - first);
    if (!bytes) {
      if (std::exchange(read_size, page_size) == page_size) break;
      first = (end - 1) / page_size * page_size;
      bytes = heap_.memory().read_bytes(first, end - first);
    }
    if (!bytes || header < first) break;
    for (; header >= first; header -= alignment) {
      const auto [map, pointer] = load<std::array<uint64_t, 2>>(&(*bytes)[header - first]);
      if (!is_pointer(map) || !is_pointer(pointer)) continue;
      const Object code = heap_.object(pointer);
      if (code.type == at.type.code && code.at(at.code.stream) == header + 1) return Found{header + header_size, code};
      if (++candidates == max_candidates) return std::nullopt;
    }
    read_size = std::min(2 * read_size, largest_read);
  }
  return std::nullopt;
}

void CompiledCodes::read_optimized(const Object& object, CompiledCode& code) {
  constexpr size_t inlining_size = 16, max_inlinings = 1 << 12;
  const Layout& at = heap_.layout();
  const Object data = heap_.object(object.at(at.code.data));
  if (data.type != at.type.deoptimization_data || data.integer_at(at.array_length) <= at.deoptimization.first_exit)
    return;
  const auto item = [&](int32_t index) { return data.at(at.array_items + index * word_size); };
  const auto positions = heap_.byte_array(object.at(at.code.positions));
  const auto inlinings = heap_.byte_array(item(at.deoptimization.inlinings));
  if (!positions || !inlinings || inlinings->size() > max_inlinings * inlining_size) return;
  code.shared_info = item(at.deoptimization.shared_info);
  if (const int32_t offset = at.deoptimization.in_wrapper) code.shared_info = heap_.object(code.shared_info).at(offset);
  code.function = functions_.find(heap_.object(code.shared_info));
  code.first_exit = small_integer(item(at.deoptimization.first_exit));
  code.positions = PositionTable(*positions);
  if (inlinings->empty()) return;

  const Object literals = heap_.object(item(at.deoptimization.literals));
  absl::flat_hash_map<int32_t, std::optional<Function>> by_literal{{-1, code.function}};
  for (ByteReader rows(*inlinings); rows.remaining() >= inlining_size;) {
    ByteReader row(rows.take(inlining_size));
    const auto call = SourcePosition::unpack(row.read<uint64_t>());
    const auto literal = row.read<int32_t>();
    const auto [function, is_new] = by_literal.try_emplace(literal);
    if (is_new) function->second = functions_.find(heap_.literal(literals, literal));
    code.inlinings.push_back({call, function->second});
  }
}

CompiledCodes::Entry* CompiledCodes::read_entry(uint64_t address, Moment now) {
  constexpr int32_t builtin_kind = 2, regexp_kind = 3;
  constexpr uint32_t max_size = 8 << 20;
  constexpr size_t fingerprint_size = 160;
  const Layout& at = heap_.layout();
  const auto found = search_before(address);
  const auto size = found ? found->code.at<uint32_t>(at.code.size) : 0;
  if (!found || size > max_size || address - found->start >= size) return nullptr;
  const uint64_t header_size = at.code.stream_header_size;
  const auto bytes = heap_.memory().read_bytes(found->start - header_size, header_size + size);
  if (!bytes) return nullptr;

  using Kind = CompiledCode::Kind;
  CompiledCode code{.start = found->start, .instructions = Bytes(bytes->begin() + header_size, bytes->end())};
  const int32_t kind = found->code.at<int32_t>(at.code.flags) & at.code.kind_mask;
  if (kind > at.code.baseline_kind) {
    code.kind = Kind::optimized;
    read_optimized(found->code, code);
    if (kind == at.code.baseline_kind + 1 && code.function && code.positions.empty())
      code.calls = name_maglev_calls(heap_, bytecodes_, heap_.object(found->code.at(at.code.data)), code.start + size);
  } else if (kind == at.code.baseline_kind) {
    code.kind = Kind::baseline;
    code.bytecode = bytecodes_.bytecode_in(found->code.at(at.code.data)).pointer;
    code.piece_lengths = heap_.byte_array(found->code.at(at.code.positions)).value_or(Bytes());
  } else {
    // With --interpreted-frames-native-stack, each function has a copy of the builtin that enters the interpreter.
    code.kind = kind == builtin_kind ? Kind::interpreter : kind == regexp_kind ? Kind::regexp : Kind::other;
  }
  memory_size_ += sizeof(Entry) + fingerprint_size + size + code.piece_lengths.size() + code.positions.memory_size() +
                  code.inlinings.size() * sizeof(CompiledCode::Inlining) + (code.calls ? code.calls->memory_size : 0);

  if (const Entry* before = entry_at(found->start)) by_start_.erase(uint64_t{before->code.start});
  by_start_.erase(by_start_.lower_bound(found->start), by_start_.lower_bound(found->start + size));
  Entry& entry = by_start_[found->start] = {
      std::move(code), Bytes(bytes->begin(), bytes->begin() + std::min(bytes->size(), fingerprint_size)), now};
  entry.freshness.note_check(now);
  return &entry;
}

CompiledCode* CompiledCodes::find(uint64_t address, uint64_t function, Moment now) {
  Entry* entry = entry_at(address);
  if (entry && entry->freshness.needs_check(function, now)) {
    if (is_unchanged(*entry)) {
      entry->freshness.note_check(now);
    } else {
      const bool was_its_function = entry->freshness.has_seen(function);
      Entry* newer = read_entry(address, now);
      // If it has only been freed, the sample is from before that.
      entry = newer || !was_its_function ? newer : entry;
    }
  } else if (!entry) {
    entry = read_entry(address, now);
  }
  if (!entry || (!entry->freshness.has_seen(function) && belongs_elsewhere(*entry, function, now))) return nullptr;
  entry->freshness.note_function(function);
  return &entry->code;
}

bool CompiledCodes::is_full() const {
  constexpr size_t max_memory = 128 << 20;
  return memory_size_ > max_memory;
}

void CompiledCodes::clear() {
  by_start_.clear();
  memory_size_ = 0;
}

}  // namespace sonde::runtimes::v8
