// Turns a thread's registers and a copy of its stack into the addresses of its frames. It never guesses: where the
// next frame is not certain, the walk ends and says why.
#pragma once
#include <span>

#include "image/unwind/runtime_frames.h"
#include "image/unwind/stack_copy.h"
#include "image/unwind/unwind_table.h"

namespace sonde::image {

// What a process has at an address.
struct MappedCode {
  enum class Kind : uint8_t { nothing, file, generated, probe_trampoline };
  Kind kind = Kind::nothing;
  const UnwindTable* table = nullptr;  // Null if the file cannot be read, or the generated code has no records.
  LinkAddress address{};
};

// The tables must outlive every walker that has seen them.
class CodeMap {
 public:
  virtual ~CodeMap() = default;
  virtual MappedCode find(RuntimeAddress address) = 0;
};

struct ThreadSnapshot {
  UnwindCpu cpu = UnwindCpu::x86_64;
  RegisterFile registers;
  ByteSpan stack;  // From the stack pointer up.
  const DeepStack* deep = nullptr;
  // The return addresses that the kernel found by frame pointers at the same moment, if it was asked to.
  std::span<const uint64_t> kernel_walk;
  RuntimeFrames* runtime = nullptr;
};

struct StackFrame {
  RuntimeAddress address{};
  bool is_caller = false;  // A return address. Otherwise the sample or a signal interrupted the instruction.
  uint64_t sp = 0;         // The frame reaches from here to its caller's. 0 if that is not known.

  bool operator==(const StackFrame& other) const { return address == other.address && is_caller == other.is_caller; }
};

enum class StackEnd : uint8_t {
  entry_point,  // The stack is whole.
  copy_ended,   // The next frame lies beyond the copy.
  no_rule,      // The last frame's code does not say where its caller is, or says it wrongly.
  too_many_frames,
};

// Keep one for each thread: it caches rules.
class StackWalker {
 public:
  static constexpr size_t max_frames = 8000;  // A record holds 64 KB, and the kernel's frames too.

  StackWalker() : cache_(cache_size) {}

  StackEnd walk(const ThreadSnapshot& thread, CodeMap& code);
  std::span<const StackFrame> frames() const { return frames_; }  // Of the last walk, the innermost first.

  // What else is known of the end of the last walk, to tell the user why a stack is truncated.
  struct Ending {
    bool has_unwind_entry = false;     // The last frame has one.
    bool used_up_kernel_walk = false;  // Frame pointers would have led further.
    bool met_return_probe = false;
    bool is_in_runtime = false;  // The last frame is one that the runtime owns.
  };
  const Ending& ending() const { return ending_; }
  // The largest in the last walk, if one is worth leaving out of later copies.
  std::optional<UnreadRange> unread_range(const ThreadSnapshot& thread) const;

 private:
  class Walk;
  static constexpr size_t cache_size = 1 << 14;

  struct CachedRule {
    const UnwindTable* table = nullptr;
    uint64_t key = 0;
    const FrameRule* rule = nullptr;
  };
  // A simple step, whose saved registers are read only if a later rule needs them.
  struct PastStep {
    const FrameRule* rule;
    uint64_t cfa;
  };

  const FrameRule& rule_at(const MappedCode& place, bool is_caller);

  std::vector<CachedRule> cache_;
  std::vector<PastStep> past_steps_;
  std::vector<StackFrame> frames_;
  std::vector<RuntimeAddress> named_;
  Ending ending_;
  FrameRule of_runtime_{.kind = FrameRule::Kind::of_runtime};
  FrameRule not_code_{.kind = FrameRule::Kind::not_code};
  FrameRule unreadable_{.kind = FrameRule::Kind::unknown};
  FrameRule generated_{.kind = FrameRule::Kind::generated, .has_frame_record = true};
};

}  // namespace sonde::image
