// One function for each parser of untrusted bytes. Each must return, whatever it is given.
#pragma once
#include <string>

#include "base/bytes.h"
#include "base/file.h"

namespace sonde::fuzz {

void recording(ByteSpan input);
void archive(ByteSpan input);
void unwind(ByteSpan input);
void binary(ByteSpan input);
void jit(ByteSpan input);
void events(ByteSpan input);
void config(ByteSpan input);
void folded(ByteSpan input);
void probes(ByteSpan input);
void runtime(ByteSpan input);
void heap(ByteSpan input);
void page(ByteSpan input);
void kernel_text(ByteSpan input);
void kept_index(ByteSpan input);
void traces(ByteSpan input);

// For the parsers that take a path.
class MemoryFile {
 public:
  explicit MemoryFile(ByteSpan bytes);
  std::string path() const { return "/proc/self/fd/" + std::to_string(fd_.get()); }

 private:
  UniqueFd fd_;
};

// Stops the run, so that the fuzzer keeps the input.
inline void require(bool holds) {
  if (!holds) __builtin_trap();
}

}  // namespace sonde::fuzz
