// The functions and lines, inlined ones too, that make each call in Maglev's code.
#pragma once
#include "runtimes/v8/bytecodes.h"

namespace sonde::runtimes::v8 {

struct NamedCalls {
  using Frames = std::vector<std::optional<RuntimeAddress>>;  // The innermost first. Empty where one is unreadable.

  absl::flat_hash_map<uint64_t, Frames> by_return_offset;  // It lacks the calls that cannot run JavaScript.
  size_t memory_size = 0;
};

// `data` is the code's deoptimization data, and `end` the address after its instructions.
std::optional<NamedCalls> name_maglev_calls(Heap& heap, Bytecodes& bytecodes, const Object& data, uint64_t end);

}  // namespace sonde::runtimes::v8
