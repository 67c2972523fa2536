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

std::optional<image::FramePointers> step_between_calls(Blob& blob, const image::RuntimeFrame& frame) {
  constexpr size_t max_instructions = 2000, steady_length = 200;
  const uint64_t usual_end = frame.sp + blob.frame_size;
  blob.is_whole_at.resize(blob.code_size());
  auto is_whole = blob.is_whole_at[frame.pc - blob.code_start];
  if (is_whole) return Machine(frame).caller_of_frame(usual_end);

  const auto is_described_call = [&](uint64_t pc, bool is_after_call) {
    return is_after_call && blob.scopes.describes(pc);
  };
  const auto end =
      run_code(*blob.code, frame, {blob.code_start, blob.code_end, max_instructions, is_described_call, steady_length});
  if (!end) return std::nullopt;
  // Jump tables and exception handlers jump with the frame in place, and tail calls without it.
  const Machine& machine = end->machine;
  const uint64_t sp = *machine.get(rsp);
  const bool has_frame = blob.frame_size != 0 && is_call_aligned(sp);
  if (!has_frame && end->kind == RunEnd::Kind::landmark) return std::nullopt;
  const auto caller = has_frame ? machine.caller_of_frame(sp + blob.frame_size) : machine.caller_on_top();
  // A prologue may save the frame pointer only after it has made room.
  is_whole = caller && caller->sp == usual_end && !machine.has_stored_at(usual_end - 16);
  return caller;
}

}  // namespace

std::optional<image::FramePointers> JavaFrames::step(const image::RuntimeFrame& frame,
                                                     std::vector<RuntimeAddress>& named) {
  runs_.note(frame);
  if (const auto* site = frame.is_caller ? call_sites_.find(frame.pc) : nullptr) {
    named.insert(named.end(), site->methods.begin(), site->methods.end());
    const Caller caller = Machine(frame).caller_of_frame(frame.sp + site->frame_size);
    return caller ? checked(Blob::Kind::compiled, frame, *caller) : std::nullopt;
  }

  // A blob that has been replaced shows by a return address that it does not describe. Other addresses cannot tell.
  auto blob = frame.is_caller ? code_.find(frame.pc) : code_.find_anew(frame.pc);
  if (blob && frame.is_caller && blob->kind == Blob::Kind::compiled && !blob->scopes.describes(frame.pc))
    blob = code_.find_anew(frame.pc);
  if (!blob) return std::nullopt;

  Caller caller;
  if (blob->kind == Blob::Kind::interpreter) {
    caller = step_interpreted(*blob, frame, named);
  } else if (blob->is_method()) {
    caller = step_compiled(blob, frame, named);
  } else {
    named.push_back(stub_names_.address_for(*blob, frame.pc));
    caller = blob->kind == Blob::Kind::adapter ? step_adapter(*blob, frame) : step_stub(*blob, frame);
  }
  return caller ? checked(blob->kind, frame, *caller) : std::nullopt;
}

JavaFrames::Caller JavaFrames::step_interpreted(const Blob& blob, const image::RuntimeFrame& frame,
                                                std::vector<RuntimeAddress>& named) {
  if (!interpreter_) interpreter_.emplace(memory_, layout_, blob, methods_);
  const size_t before = named.size();
  const Caller caller = interpreter_->step(frame, named);
  if (named.size() == before) named.push_back(stub_names_.address_for(blob, frame.pc));
  return caller;
}

JavaFrames::Caller JavaFrames::step_compiled(const std::shared_ptr<Blob>& blob, const image::RuntimeFrame& frame,
                                             std::vector<RuntimeAddress>& named) {
  const uint64_t frame_end = frame.sp + blob->frame_size;
  const auto place = frame.is_caller ? described_place(*blob, frame, frame.stack) : std::nullopt;
  // A wrapper keeps a frame pointer, which shows that nothing is pushed.
  const bool is_plain_native_call =
      frame.is_caller && blob->kind == Blob::Kind::native_wrapper && frame.fp + 16 == frame_end;
  Caller caller;
  if (place || is_plain_native_call) {
    caller = Machine(frame).caller_of_frame(frame_end);
  } else if (runs_.take()) {
    caller = step_between_calls(*blob, frame);
  }

  // The method has called this stub, so its name here would show a recursion that there is not.
  if (!frame.is_caller && frame.pc >= blob->stubs_start && caller && blob->contains(caller->pc) &&
      caller->sp == frame.sp + 8) {
    named.push_back(stub_names_.address_named("call to interpreter"));
    return caller;
  }

  // A place is recorded at the end of the instructions that it describes.
  const bool is_in_body = place || (caller && caller->sp >= frame_end);
  const uint64_t pc = place.value_or(frame.pc + (frame.is_caller ? 0 : 1));
  const size_t before = named.size();
  if (is_in_body && blob->scopes.name_frames(pc, methods_, named)) {
    if (place == frame.pc) call_sites_.add(frame.pc, blob, std::span(named).subspan(before));
    return caller;
  }
  named.push_back(blob->method->place.address_without_line());
  return place ? std::nullopt : caller;  // To go on would leave out the methods that are inlined there.
}

JavaFrames::Caller JavaFrames::step_stub(const Blob& blob, const image::RuntimeFrame& frame) {
  if (frame.pc == layout_.call_stub_return) return Machine(frame).caller_of_frame(frame.fp + 16);
  if (frame.is_caller && blob.frame_size != 0 && blob.kind != Blob::Kind::upcall)
    return Machine(frame).caller_of_frame(frame.sp + blob.frame_size);
  if (!runs_.take()) return std::nullopt;
  NearbyReader code(memory_);
  const auto end = run_code(code, frame, {blob.code_start, blob.code_end, 8000, nullptr});
  if (!end) return std::nullopt;
  // What passes an exception on pops the return address into rdx, and jumps to the caller's handler. C2's stub then
  // loads it again from the thread, where it cannot be followed.
  const Machine& machine = end->machine;
  const uint64_t sp = *machine.get(rsp);
  const auto popped = blob.name == "ExceptionBlob" ? machine.load_word(sp - 8) : machine.get(rdx);
  if (end->kind == RunEnd::Kind::jumps_indirectly && popped && contains(*popped) && popped == machine.load_word(sp - 8))
    return image::FramePointers{*popped, sp, machine.get(rbp).value_or(0)};
  return machine.caller_on_top();
}

// On the way into the interpreter the stack grows by the arguments, and r13 has the caller's own stack pointer.
JavaFrames::Caller JavaFrames::step_adapter(const Blob& blob, const image::RuntimeFrame& frame) {
  if (!runs_.take()) return std::nullopt;
  NearbyReader code(memory_);
  const auto end = run_code(code, frame, {blob.code_start, blob.code_end, 1000, nullptr});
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
JavaFrames::Caller JavaFrames::checked(Blob::Kind callee, const image::RuntimeFrame& frame,
                                       image::FramePointers caller) {
  using Kind = Blob::Kind;
  if (caller.sp < frame.sp || (caller.sp == frame.sp && frame.is_caller)) return std::nullopt;
  const bool is_java = callee == Kind::compiled || callee == Kind::native_wrapper || callee == Kind::interpreter;
  const auto only_if = [&](bool is_possible) { return is_possible ? std::optional(caller) : std::nullopt; };
  if (caller.pc == layout_.call_stub_return) return caller;
  if (!contains(caller.pc))
    return only_if(!is_java && (frame.pc == layout_.call_stub_return || follows_call(caller.pc)));
  if (call_sites_.find(caller.pc)) return only_if(is_call_aligned(caller.sp));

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
      return only_if(callee != Kind::deoptimizer);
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
