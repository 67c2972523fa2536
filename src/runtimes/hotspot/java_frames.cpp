#include "runtimes/hotspot/java_frames.h"

namespace sonde::runtimes::hotspot {
namespace {

// Where a caller in compiled code stands, if that is one of the places that the compiler has described.
std::optional<uint64_t> described_place(const Blob& blob, const image::FramePointers& frame,
                                        const image::StackCopy& stack) {
  const auto pc = blob.is_deopt_handler(frame.pc) ? stack.word_at(RuntimeAddress{frame.sp + blob.original_pc_offset})
                                                  : std::optional(frame.pc);
  return pc && blob.scopes.describes(*pc) ? pc : std::nullopt;
}

}  // namespace

std::optional<image::FramePointers> JavaFrames::step(const image::RuntimeFrame& frame,
                                                     std::vector<RuntimeAddress>& named) {
  // A blob that has been replaced shows by a return address that it does not describe. Other addresses cannot tell.
  auto blob = frame.is_caller ? code_.find(frame.pc) : code_.find_anew(frame.pc);
  if (blob && frame.is_caller && blob->kind == Blob::Kind::compiled && !blob->scopes.describes(frame.pc))
    blob = code_.find_anew(frame.pc);
  if (!blob) return std::nullopt;

  Caller caller;
  if (blob->kind == Blob::Kind::interpreter) {
    caller = step_interpreted(*blob, frame, named);
  } else if (blob->is_method()) {
    caller = step_compiled(*blob, frame, named);
  } else {
    named.push_back(stub_names_.address_for(*blob, frame.pc));
    caller = blob->kind == Blob::Kind::adapter ? step_adapter(*blob, frame) : step_stub(*blob, frame);
  }
  return caller ? checked(*blob, frame, *caller) : std::nullopt;
}

JavaFrames::Caller JavaFrames::step_interpreted(const Blob& blob, const image::RuntimeFrame& frame,
                                                std::vector<RuntimeAddress>& named) {
  if (!interpreter_) interpreter_.emplace(memory_, layout_, blob, methods_);
  const size_t before = named.size();
  const Caller caller = interpreter_->step(frame, named);
  if (named.size() == before) named.push_back(stub_names_.address_for(blob, frame.pc));
  return caller;
}

JavaFrames::Caller JavaFrames::step_compiled(Blob& blob, const image::RuntimeFrame& frame,
                                             std::vector<RuntimeAddress>& named) {
  const uint64_t frame_end = frame.sp + blob.frame_size;
  const auto place = frame.is_caller ? described_place(blob, frame, frame.stack) : std::nullopt;
  // A wrapper keeps a frame pointer, which shows that nothing is pushed.
  const bool is_plain_native_call =
      frame.is_caller && blob.kind == Blob::Kind::native_wrapper && frame.fp + 16 == frame_end;
  const Caller caller =
      place || is_plain_native_call ? Machine(frame).caller_of_frame(frame_end) : step_between_calls(blob, frame);

  // A place is recorded at the end of the instructions that it describes.
  const bool is_in_body = place || (caller && caller->sp >= frame_end);
  const uint64_t pc = place.value_or(frame.pc + (frame.is_caller ? 0 : 1));
  if (is_in_body && blob.scopes.name_frames(pc, methods_, named)) return caller;
  named.push_back(blob.method->place.address_without_line());
  return place ? std::nullopt : caller;  // To go on would leave out the methods that are inlined there.
}

JavaFrames::Caller JavaFrames::step_between_calls(const Blob& blob, const image::RuntimeFrame& frame) const {
  const auto is_described_call = [&](uint64_t pc, bool is_after_call) {
    return is_after_call && blob.scopes.describes(pc);
  };
  const auto end = run_code(memory_, frame, {blob.code_start, blob.code_end, 2000, is_described_call, 200});
  if (!end) return std::nullopt;
  // Jump tables and exception handlers jump with the frame in place, and tail calls without it.
  const uint64_t sp = *end->machine.get(rsp);
  if (blob.frame_size != 0 && is_call_aligned(sp)) return end->machine.caller_of_frame(sp + blob.frame_size);
  return end->kind == RunEnd::Kind::landmark ? std::nullopt : end->machine.caller_on_top();
}

JavaFrames::Caller JavaFrames::step_stub(const Blob& blob, const image::RuntimeFrame& frame) {
  if (frame.pc == layout_.call_stub_return) return Machine(frame).caller_of_frame(frame.fp + 16);
  if (frame.is_caller && blob.frame_size != 0 && blob.kind != Blob::Kind::upcall)
    return Machine(frame).caller_of_frame(frame.sp + blob.frame_size);
  const auto end = run_code(memory_, frame, {blob.code_start, blob.code_end, 8000, nullptr});
  if (!end) return std::nullopt;
  // What passes an exception on pops the return address into rdx, and jumps to the caller's handler.
  const Machine& machine = end->machine;
  const uint64_t sp = *machine.get(rsp);
  const auto popped = machine.get(rdx);
  if (end->kind == RunEnd::Kind::jumps_indirectly && popped && contains(*popped) && popped == machine.load_word(sp - 8))
    return image::FramePointers{*popped, sp, machine.get(rbp).value_or(0)};
  return machine.caller_on_top();
}

// On the way into the interpreter the stack grows by the arguments, and r13 has the caller's own stack pointer.
JavaFrames::Caller JavaFrames::step_adapter(const Blob& blob, const image::RuntimeFrame& frame) {
  const auto end = run_code(memory_, frame, {blob.code_start, blob.code_end, 1000, nullptr});
  Caller caller = end ? end->machine.caller_on_top() : std::nullopt;
  const auto callers_code = caller ? code_.find(caller->pc) : nullptr;
  if (!callers_code) return std::nullopt;
  if (!callers_code->is_method()) {
    caller->sp = std::max(caller->sp, frame.sp);
  } else if (end->kind == RunEnd::Kind::jumps_indirectly) {
    caller->sp = end->machine.get(r13).value_or(0);
  }
  return caller;
}

// Stacks are full of old return addresses, so a caller must be of a kind that can have called this code.
JavaFrames::Caller JavaFrames::checked(const Blob& callee, const image::RuntimeFrame& frame,
                                       image::FramePointers caller) {
  using Kind = Blob::Kind;
  if (caller.sp < frame.sp) return std::nullopt;
  const bool is_java = callee.is_method() || callee.kind == Kind::interpreter;
  const auto only_if = [&](bool is_possible) { return is_possible ? std::optional(caller) : std::nullopt; };
  if (caller.pc == layout_.call_stub_return) return caller;
  if (!contains(caller.pc))
    return only_if(!is_java && (frame.pc == layout_.call_stub_return || follows_call(caller.pc)));

  auto blob = code_.find(caller.pc);
  if (blob && blob->kind == Kind::compiled && !described_place(*blob, caller, frame.stack))
    blob = code_.find_anew(caller.pc);
  if (!blob) return std::nullopt;
  switch (blob->kind) {
    case Kind::compiled:
      if (described_place(*blob, caller, frame.stack)) return only_if(is_call_aligned(caller.sp));
      return only_if(!is_java && follows_call(caller.pc));
    case Kind::interpreter:
      // The frames that the deoptimizer has pushed are not filled in until it returns.
      return only_if(callee.kind != Kind::deoptimizer);
    case Kind::native_wrapper:
    case Kind::upcall:
      return caller;
    default:
      // Java code returns to a stub where the older frames of a virtual thread are still in the heap.
      return only_if(!is_java && follows_call(caller.pc));
  }
}

bool JavaFrames::follows_call(uint64_t pc) const {
  constexpr uint8_t direct = 0xe8, indirect = 0xff, extension_bits = 0x38, call_extension = 0x10;
  const auto before = memory_.read<std::array<uint8_t, 7>>(pc - 7);
  if (!before) return false;
  for (size_t at = 0; at + 1 < before->size(); ++at) {
    if ((*before)[at] == indirect && ((*before)[at + 1] & extension_bits) == call_extension) return true;
  }
  return (*before)[2] == direct;
}

}  // namespace sonde::runtimes::hotspot
