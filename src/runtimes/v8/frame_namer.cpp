#include "runtimes/v8/frame_namer.h"

namespace sonde::runtimes::v8 {

FrameSlots FrameSlots::read(const image::StackCopy& stack, uint64_t fp, const Layout& layout) {
  const auto slot = [&](int32_t offset) { return stack.word_at(RuntimeAddress{fp + offset}).value_or(0); };
  const auto& at = layout.frame;
  const FrameSlots marked{slot(at.marker)};
  if (!marked.is_of_function()) return marked;
  return {marked.marker, {slot(at.function), slot(at.feedback_vector)}, slot(at.bytecode), slot(at.bytecode_offset)};
}

void FrameNamer::begin_frame() {
  now_ = std::chrono::steady_clock::now();
  if (!functions_.is_full() && !bytecodes_.is_full() && !codes_.is_full()) return;
  functions_.clear();
  bytecodes_.clear();
  codes_.clear();
}

RuntimeAddress FrameNamer::name_interpreted(const FrameSlots& slots, const image::RegisterFile* of_handler) {
  constexpr unsigned offset_register = 9;
  const Bytecode* bytecode = bytecodes_.find(slots.bytecode, slots.clues, now_);
  if (!bytecode) return unreadable();
  // Offsets count from the tagged pointer. The frame's is brought up to date only before a call.
  const uint64_t first = heap_.layout().bytecode.instructions - 1;
  const uint64_t latest = of_handler ? of_handler->get(offset_register).value_or(0) - first : UINT64_MAX;
  if (latest < bytecode->instructions.size()) return bytecode->address_at(latest);
  if (!is_small_integer(slots.bytecode_offset)) return bytecode->address_at(std::nullopt);
  return bytecode->address_at(small_integer(slots.bytecode_offset) - first);
}

RuntimeAddress FrameNamer::name_baseline(CompiledCode& code, uint64_t offset, const FrameSlots& slots) {
  // Either the bytecode has moved, or this code is younger than the sample.
  if (slots.bytecode != 0 && slots.bytecode != code.bytecode) return name_interpreted(slots);
  if (const auto known = code.named_offsets.find(offset); known != code.named_offsets.end()) return known->second;
  const Bytecode* bytecode = bytecodes_.find(code.bytecode, slots.clues, now_);
  if (!bytecode) return unreadable();
  const RuntimeAddress address = bytecode->address_at(
      bytecode_offset_in_baseline(code.piece_lengths, bytecode->instructions, heap_.layout().bytecode.sizes, offset));
  if (code.named_offsets.size() < code.instructions.size() / 16) code.named_offsets[offset] = address;
  return address;
}

void FrameNamer::name_optimized(const CompiledCode& code, uint64_t offset, bool is_caller,
                                std::vector<RuntimeAddress>& named) {
  if (code.calls && is_caller) {
    if (const auto call = code.calls->by_return_offset.find(offset); call != code.calls->by_return_offset.end()) {
      for (const auto& frame : call->second) named.push_back(frame ? *frame : unreadable());
      return;
    }
  }
  // Nothing tells which of the inlined functions made the call, and it must not seem that none did.
  if (is_caller && !code.calls && code.positions.empty() && !code.inlinings.empty()) named.push_back(unreadable());
  // When code is given up, its frames are made to return to one of the exits, which has the call's position.
  SourcePosition position = code.positions.at(offset - uint64_t{is_caller && offset < code.first_exit});
  // A call is inlined before those inside it, so the numbers fall.
  for (auto limit = std::ssize(code.inlinings); position.inlining >= 0 && position.inlining < limit;) {
    const CompiledCode::Inlining& inlining = code.inlinings[limit = position.inlining];
    named.push_back(inlining.function ? inlining.function->address_at(position.character) : unreadable());
    position = inlining.call;
  }
  if (!code.function || position.inlining >= 0) return named.push_back(unreadable());
  named.push_back(code.function->address_at(position.character));
}

// The pattern is part of the script's source, so it is left out.
RuntimeAddress FrameNamer::name_regexp() { return image_.add({.name = "(regular expression)"}).address_without_line(); }

}  // namespace sonde::runtimes::v8
