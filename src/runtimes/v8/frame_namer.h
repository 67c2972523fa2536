// Which JavaScript functions, and which of their lines, a frame stands for.
#pragma once
#include "runtimes/runtime.h"
#include "runtimes/v8/compiled_code.h"

namespace sonde::runtimes::v8 {

// The words below a frame pointer. Each is 0 if it has not been pushed yet, or there is no frame.
struct FrameSlots {
  static FrameSlots read(const image::StackCopy& stack, uint64_t fp, const Layout& layout);

  // A function's frame has its context here, and others a small number that gives their kind.
  bool is_of_function() const { return is_pointer(marker); }
  bool is_marked() const { return marker != 0 && marker % 2 == 0 && marker < 256; }

  uint64_t marker = 0;
  FunctionClues clues;
  uint64_t bytecode = 0;
  uint64_t bytecode_offset = 0;
};

class FrameNamer {
 public:
  FrameNamer(const RuntimeProcess& process, const Layout& layout)
      : image_(process.functions), heap_(process.memory, layout) {}

  // Call before each frame. What was found for the last one is no longer valid.
  void begin_frame();

  CompiledCode* find_code(uint64_t address, const FrameSlots& slots) {
    return codes_.find(address, slots.clues.function, now_);
  }
  bool has_known_code_at(uint64_t address) { return codes_.has_known_code_at(address); }

  RuntimeAddress name_interpreted(const FrameSlots& slots, const image::RegisterFile* of_handler = nullptr);
  RuntimeAddress name_baseline(CompiledCode& code, uint64_t offset, const FrameSlots& slots);
  void name_optimized(const CompiledCode& code, uint64_t offset, bool is_caller, std::vector<RuntimeAddress>& named);
  RuntimeAddress name_regexp();
  RuntimeAddress unreadable() { return image_.unreadable_function(); }

 private:
  image::ScriptImage& image_;
  Heap heap_;
  Functions functions_{heap_, image_};
  Bytecodes bytecodes_{heap_, functions_};
  CompiledCodes codes_{heap_, functions_, bytecodes_};
  Moment now_;
};

}  // namespace sonde::runtimes::v8
