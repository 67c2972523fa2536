#include "runtimes/v8/maglev_calls.h"

#include "runtimes/v8/maglev_tables.h"

namespace sonde::runtimes::v8 {
namespace {

std::optional<std::vector<MaglevCall>> read_calls(const ProcessMemory& memory, uint64_t address) {
  constexpr uint64_t max_size = 512 << 10;
  const auto header = memory.read_bytes(address, safepoints_header_size);
  const uint64_t size = header ? safepoints_size(*header) : UINT64_MAX;
  const auto table = size <= max_size ? memory.read_bytes(address, size) : std::nullopt;
  return table ? std::optional(calls_in_safepoints(*table)) : std::nullopt;
}

// The functions among one piece of code's literals.
class LiteralFunctions {
 public:
  LiteralFunctions(Heap& heap, Bytecodes& bytecodes, uint64_t literals)
      : heap_(heap), bytecodes_(bytecodes), literals_(heap.object(literals)) {}

  std::optional<RuntimeAddress> address_of(const DescribedFrame& frame) {
    constexpr size_t max_memory = 32 << 20;
    const auto [known, is_new] = by_literal_.try_emplace(frame.literal);
    std::optional<Bytecode>& bytecode = known->second;
    if (is_new && memory_size_ < max_memory) {
      bytecode = bytecodes_.read_of_function(heap_.literal(literals_, frame.literal));
      memory_size_ +=
          sizeof(Object) + (bytecode ? bytecode->instructions.size() + bytecode->positions.memory_size() : 0);
    }
    return bytecode ? std::optional(bytecode->address_at(frame.bytecode_offset)) : std::nullopt;
  }

 private:
  Heap& heap_;
  Bytecodes& bytecodes_;
  Object literals_;
  absl::flat_hash_map<int32_t, std::optional<Bytecode>> by_literal_;
  size_t memory_size_ = 0;
};

}  // namespace

std::optional<NamedCalls> name_maglev_calls(Heap& heap, Bytecodes& bytecodes, const Object& data, uint64_t end) {
  constexpr uint64_t entry_words = 3, description_in_entry = 1, bytes_per_call = 48;
  const Layout& at = heap.layout();
  if (at.deoptimization.operand_counts.empty() || data.type != at.type.deoptimization_data) return std::nullopt;
  const auto items = heap.bytes(data, at.array_items, int64_t{data.integer_at(at.array_length)} * word_size);
  const auto item = [&](uint64_t index) {
    return items && index < items->size() / word_size ? load<uint64_t>(&(*items)[index * word_size]) : 0;
  };
  const auto description_bytes = heap.byte_array(item(0));
  const auto calls = read_calls(heap.memory(), end);
  if (!items || !description_bytes || !calls) return std::nullopt;

  const uint64_t first_entry = at.deoptimization.first_exit + 3;  // After the numbers of the two kinds of exit.
  FrameDescriptions descriptions(*description_bytes, at.deoptimization.operand_counts);
  LiteralFunctions functions(heap, bytecodes, item(at.deoptimization.literals));
  NamedCalls named;
  for (const MaglevCall& call : *calls) {
    const uint64_t index = first_entry + call.number * entry_words + description_in_entry;
    const auto described = index < items->size() / word_size ? descriptions.frames_at(small_integer(item(index)))
                                                             : std::vector<DescribedFrame>();
    if (described.empty()) return std::nullopt;
    NamedCalls::Frames frames;
    for (size_t depth = described.size(); depth-- > 0;) frames.push_back(functions.address_of(described[depth]));
    named.memory_size += 2 * (bytes_per_call + frames.size() * sizeof frames[0]);
    named.by_return_offset[call.exit_offset] = frames;
    named.by_return_offset[call.return_offset] = std::move(frames);
  }
  return named;
}

}  // namespace sonde::runtimes::v8
