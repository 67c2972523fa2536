// The bytecode that interpreted and baseline frames run, and the functions that it belongs to.
#pragma once
#include "runtimes/v8/freshness.h"
#include "runtimes/v8/functions.h"
#include "runtimes/v8/position_tables.h"

namespace sonde::runtimes::v8 {

// Bytecode does not point to its function. These may, and are believed only if they lead back to the bytecode.
struct FunctionClues {
  uint64_t function = 0;
  uint64_t feedback_vector = 0;
};

struct Bytecode {
  Function function;
  Bytes instructions;
  PositionTable positions;

  RuntimeAddress address_at(std::optional<int32_t> offset) const;
};

class Bytecodes {
 public:
  Bytecodes(Heap& heap, Functions& functions) : heap_(heap), functions_(functions) {}

  // Null if its function is not known. Valid until the next call.
  const Bytecode* find(uint64_t pointer, const FunctionClues& clues, Moment now);
  // The bytecode that a function's or baseline code's data leads to. Without a type if there is none.
  Object bytecode_in(uint64_t data);

  // Of a function that is known by its shared information. Without instructions if it has no bytecode now.
  std::optional<Bytecode> read_of_function(const Object& shared_info);

  bool is_full() const;
  void clear();

 private:
  struct Entry {
    Bytecode bytecode;
    size_t fingerprint = 0;
    Freshness freshness;
  };

  size_t fingerprint_of(const Object& array) const;
  std::optional<Function> function_of(const Object& array, const FunctionClues& clues);

  Heap& heap_;
  Functions& functions_;
  absl::flat_hash_map<uint64_t, Entry> entries_;
  size_t memory_size_ = 0;
};

}  // namespace sonde::runtimes::v8
