// Reads one of PHP's functions. Without opcache it is freed when its request ends, and the next request puts the same
// or another function at that address. So a function is known by what it holds, and that is copied at the sample.
#pragma once
#include "runtimes/php/layout.h"
#include "runtimes/runtime.h"

namespace sonde::runtimes::php {

// Only the first two mean anything for a function that is written in C.
struct FunctionKey {
  uint64_t address = 0;
  uint64_t name_hash = 0;  // 0 if it has no name.
  uint64_t file_hash = 0;
  uint64_t lines = 0;

  bool operator==(const FunctionKey&) const = default;
  template <typename State>
  friend State AbslHashValue(State state, const FunctionKey& key) {  // NOLINT(readability-identifier-naming)
    return State::combine(std::move(state), key.address, key.name_hash, key.file_hash, key.lines);
  }

  FunctionKey of_internal() const { return {address, name_hash}; }
  FunctionKey at_any_address() const { return {0, name_hash, file_hash, lines}; }
};

struct Function {
  image::ScriptFunction described;  // With no name for one that PHP uses as a mere marker.
  bool is_internal = false;
  FunctionKey key;  // As much of it as tells this function from others.
  uint64_t opcodes = 0;
  uint32_t opcode_count = 0;
};

// Nothing if what is at the address no longer fits the key.
std::optional<Function> read_function(const ProcessMemory& memory, const Layout& layout, const FunctionKey& key);

}  // namespace sonde::runtimes::php
