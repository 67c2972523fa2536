// One piece of the code cache: a compiled method, the interpreter, or some stubs.
#pragma once
#include "runtimes/hotspot/scopes.h"

namespace sonde::runtimes::hotspot {

// What tells a blob from a later one at the same address.
struct BlobIdentity {
  uint64_t address = 0;
  uint64_t size = 0;
  uint64_t name = 0;
  uint64_t compile_id = 0;

  bool operator==(const BlobIdentity&) const = default;
};

struct Blob {
  enum class Kind : uint8_t {
    compiled,
    native_wrapper,  // Also what links a method handle, which has no frame.
    interpreter,
    adapter,      // Moves arguments between the interpreter's convention and another.
    deoptimizer,  // Replaces its caller's frame with interpreted ones.
    upcall,       // Native code calls Java through it.
    stub,
  };

  BlobIdentity identity;
  Kind kind = Kind::stub;
  std::string name;
  uint64_t code_start = 0, code_end = 0;
  uint64_t frame_size = 0;  // In bytes, with the return address. 0 if it has no frame, or none of one size.
  Freshness freshness;

  // Of a method.
  std::shared_ptr<const JavaMethod> method;
  Scopes scopes;
  uint64_t stubs_start = UINT64_MAX;  // Its calls to interpreted methods go through stubs at its own end.
  std::optional<NearbyReader> code;   // What is patched later does not change the frame. It outlasts the process.
  std::vector<bool> is_whole_at;      // By offset, once needed: the frame has been found complete, with nothing pushed.
  std::array<uint64_t, 2> deopt_handlers{};  // A frame that is to be deoptimized returns to one of these,
  uint64_t original_pc_offset = 0;           // and has its own address this far above its stack pointer.

  uint64_t code_size() const { return code_end - code_start; }
  bool contains(uint64_t pc) const { return pc >= code_start && pc < code_end; }
  bool is_method() const { return kind == Kind::compiled || kind == Kind::native_wrapper; }
  bool is_deopt_handler(uint64_t pc) const { return pc == deopt_handlers[0] || pc == deopt_handlers[1]; }
};

}  // namespace sonde::runtimes::hotspot
