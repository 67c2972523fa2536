// The one interface behind which each language runtime stands. A runtime has a folder, and a line in runtimes.inc.
//
// There are two kinds. A JIT keeps its frames on the native stack, so the copy of that holds them, and the stack walker
// asks it the way. An interpreter keeps them elsewhere, so they are copied at the sample, and merged in afterwards.
#pragma once
#include <variant>

#include "image/script/script_image.h"
#include "image/unwind/runtime_frames.h"
#include "kernel/bpf/frame_walk_types.h"
#include "runtimes/process_memory.h"
#include "runtimes/runtime_binary.h"

namespace sonde::runtimes {

// All of it outlives the runtime that is given it.
struct RuntimeProcess {
  const ProcessMemory& memory;
  const RuntimeBinary& binary;
  uint64_t load_bias = 0;  // What to add to an address in the binary.
  image::ScriptImage& functions;

  std::optional<uint64_t> address_of(std::string_view symbol) const {
    const auto found = binary.find(symbol);
    return found ? std::optional(raw(found->start) + load_bias) : std::nullopt;
  }
};

// What a FrameWalk took from a thread at one moment.
struct CopiedFrames {
  std::vector<CopiedFrame> frames;  // The innermost first.
  uint64_t top_slot = 0;            // The address that held the pointer to the first.
  uint64_t saved_register = 0;      // See FrameWalk.
  bool is_cut = false;              // There are more.
};

using image::ScriptFrame;

class Interpreter {
 public:
  virtual ~Interpreter() = default;

  virtual FrameWalk walk() const = 0;
  // The native function of which there is one frame for each group.
  virtual std::optional<image::CodeRange> evaluator() const = 0;
  // Whether the interpreter calls its JIT's code, if it has any, and all that code puts on the stack is registers that
  // it pushes. Such a frame needs no frame pointer, as it holds no stale return address.
  virtual bool jit_only_pushes() const { return false; }
  // Called within milliseconds of the sample, while the functions most likely still exist. Appends the innermost first.
  virtual void name_frames(const CopiedFrames& copied, std::vector<ScriptFrame>& named) = 0;
};

// Of one process. It is used by one thread at a time.
using Runtime = std::variant<std::unique_ptr<Interpreter>, std::unique_ptr<image::RuntimeFrames>>;

struct RuntimeKind {
  std::string_view language;  // In lower case. Its frames' DSO is "[LANGUAGE]".
  std::string_view title;     // For messages: "Python".
  std::string_view library;   // How the name of its library starts, if it is not in the program itself.
  std::string_view symbol;    // One that its binary exports, and no other does.
  bool is_interpreter = false;
  // The binary is mapped, but the runtime may not have started, nor even been relocated: what it sets up must be looked
  // for later. An error is for a version or build that cannot be read. It needs only its `why`, which names that.
  Result<Runtime> (*attach)(const RuntimeProcess& process) = nullptr;
};

#define RUNTIME(name) extern const RuntimeKind name##_runtime;
#include "runtimes/runtimes.inc"
#undef RUNTIME

}  // namespace sonde::runtimes
