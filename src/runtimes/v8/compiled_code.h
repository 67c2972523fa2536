// The machine code that V8 generates in its heap, found by an address inside it.
#pragma once
#include <map>

#include "runtimes/v8/maglev_calls.h"

namespace sonde::runtimes::v8 {

struct CompiledCode {
  enum class Kind : uint8_t { other, interpreter, regexp, baseline, optimized };
  struct Inlining {
    SourcePosition call;
    std::optional<Function> function;
  };

  Kind kind = Kind::other;
  uint64_t start = 0;
  Bytes instructions;

  // Of baseline code.
  uint64_t bytecode = 0;
  Bytes piece_lengths;
  absl::flat_hash_map<uint32_t, RuntimeAddress> named_offsets;

  // Of optimized code. It has no function if it has been given up, and the collector has dropped its data.
  std::optional<Function> function;
  uint64_t shared_info = 0;
  PositionTable positions;
  std::vector<Inlining> inlinings;
  uint64_t first_exit = 0;          // The offset of the calls of the deoptimizer, which come last.
  std::optional<NamedCalls> calls;  // In place of positions, for Maglev's code.

  ByteSpan bytes_from(uint64_t address) const;
};

class CompiledCodes {
 public:
  CompiledCodes(Heap& heap, Functions& functions, Bytecodes& bytecodes)
      : heap_(heap), functions_(functions), bytecodes_(bytecodes) {}

  // The code that was there at the sample, or null. `function` is from its frame, or 0. Valid until the next call.
  CompiledCode* find(uint64_t address, uint64_t function, Moment now);
  bool has_known_code_at(uint64_t address) { return entry_at(address) != nullptr; }

  bool is_full() const;
  void clear();

 private:
  struct Entry {
    CompiledCode code;
    Bytes fingerprint;
    Moment first_read;
    Freshness freshness;
  };
  struct Found {
    uint64_t start = 0;
    Object code;
  };

  Entry* entry_at(uint64_t address);
  bool is_unchanged(const Entry& entry) const;
  bool belongs_elsewhere(const Entry& entry, uint64_t function, Moment now);
  std::optional<Found> search_before(uint64_t address);
  Entry* read_entry(uint64_t address, Moment now);
  void read_optimized(const Object& object, CompiledCode& code);

  Heap& heap_;
  Functions& functions_;
  Bytecodes& bytecodes_;
  std::map<uint64_t, Entry> by_start_;
  size_t memory_size_ = 0;
};

}  // namespace sonde::runtimes::v8
