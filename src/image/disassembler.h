// Machine code as text, in this process and for any host: x86 of 32 and 64 bits, and arm64.
#pragma once
#include <memory>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/result.h"

namespace sonde::image {

enum class Syntax : bool { att, intel };  // Of x86.

enum class Flow { next, jump, conditional_jump, call, back };  // The last is a return.

struct Instruction {
  uint32_t size = 0;     // Never 0. Bytes that mean nothing are "(bad)".
  std::string mnemonic;  // With any prefixes: "lock cmpxchg".
  std::string operands;  // Without the target of a direct jump or call, which would come last.
  Flow flow = Flow::next;
  std::optional<uint64_t> target;  // Of a direct jump or call.
  std::optional<uint64_t> datum;   // An address that it gives relative to its own, and does not go to.
};

// For one thread at a time.
class Disassembler {
 public:
  // `machine` is an EM_* number. The first call loads LLVM, which takes tens of milliseconds, and fails without it.
  static Result<std::unique_ptr<Disassembler>> make(uint16_t machine, Syntax syntax = Syntax::att);
  virtual ~Disassembler() = default;

  // The first instruction of `bytes`, which must not be empty.
  virtual Instruction decode(ByteSpan bytes, uint64_t address) = 0;
};

}  // namespace sonde::image
