#include "runtimes/hotspot/interpreted_frames.h"

#include "image/unwind/instruction_effect.h"

namespace sonde::runtimes::hotspot {
namespace {

// How far below the frame pointer these are.
constexpr uint64_t callers_sp_slot = 8, method_slot = 24, bytecode_slot = 64, fixed_part_size = 72;

template <typename Range>
const Range* range_holding(const std::vector<Range>& ranges, uint64_t pc) {
  const auto found = std::ranges::upper_bound(ranges, pc, {}, &Range::end);
  return found != ranges.end() && found->start <= pc ? &*found : nullptr;
}

}  // namespace

InterpretedFrames::InterpretedFrames(const ProcessMemory& memory, const Layout& layout, const Blob& blob,
                                     Methods& methods)
    : memory_(memory), code_(memory), methods_(methods), start_(blob.code_start), end_(blob.code_end) {
  constexpr uint64_t max_size = 2 << 20;
  constexpr char leave = '\xc9';
  const Bytes code = memory.read_bytes(start_, std::min(end_ - start_, max_size)).value_or(Bytes());
  find_entries(layout, code);
  const std::string_view text = as_text(code);
  for (size_t at = text.find(leave); at != text.npos; at = text.find(leave, at + 1)) {
    const auto exit = exit_after_leave(ByteSpan(code).subspan(at + 1), start_ + at + 1);
    if (exit && (exits_.empty() || exits_.back().end <= exit->start)) exits_.push_back(*exit);
  }
}

void InterpretedFrames::find_entries(const Layout& layout, ByteSpan code) {
  constexpr size_t max_codelets = 1024;
  constexpr std::string_view link = "\x50\x55\x48\x8b\xec";  // push rax; push rbp; mov rbp, rsp
  const auto& fields = layout.interpreter;
  const uint64_t queue = memory_.read(fields.queue_variable).value_or(0);
  uint64_t codelet = read_field(memory_, queue, fields.buffer);
  const uint64_t end = std::min(codelet + read_field(memory_, queue, fields.end), start_ + code.size());
  NearbyReader descriptions(memory_);
  for (size_t count = 0; count < max_codelets && codelet >= start_ && codelet < end; ++count) {
    const uint64_t size = read_field(memory_, codelet, fields.codelet_size);
    if (size == 0 || size > end - codelet) break;
    if (descriptions.text_at(read_field(memory_, codelet, fields.codelet_description)).starts_with("method entry")) {
      const size_t at = as_text(code.subspan(codelet - start_, size)).find(link);
      entries_.push_back({codelet, codelet + size, codelet + (at == link.npos ? size : at + link.size())});
    }
    codelet += size;
  }
}

// After its `leave`, an exit pops the return address and then sets the stack pointer from a register.
std::optional<InterpretedFrames::Exit> InterpretedFrames::exit_after_leave(ByteSpan code, uint64_t address) {
  using Effect = image::InstructionEffect;
  constexpr size_t max_before_pop = 8, max_length = 256;
  Exit exit{.start = address};
  bool has_set_sp = false;
  for (size_t at = 0; at < std::min(code.size(), max_length);) {
    const Effect effect = image::decode_x86_effect(code.subspan(at), true);
    const auto moves = effect.moves();
    if (effect.flow == Effect::Flow::stops || (!has_set_sp && effect.flow != Effect::Flow::goes_on)) break;
    if (exit.popped == 0 && moves.size() == 2 && moves[0].kind == Effect::Move::Kind::load && moves[0].base == rsp) {
      exit.popped = address + at + effect.length;
      exit.return_register = moves[0].value;
    } else if (exit.popped == 0) {
      if (at >= max_before_pop || !moves.empty()) break;
    } else if (!has_set_sp) {
      if (moves.size() != 1 || moves[0].kind != Effect::Move::Kind::set || moves[0].value != rsp) break;
      exit.sp_register = moves[0].base;
      has_set_sp = true;
    } else if (effect.flow == Effect::Flow::jumps_indirectly || effect.flow == Effect::Flow::leaves) {
      exit.end = address + at + effect.length;
      return exit;
    }
    at += effect.length;
  }
  return std::nullopt;
}

std::optional<image::FramePointers> InterpretedFrames::step(const image::RuntimeFrame& frame,
                                                            std::vector<RuntimeAddress>& named) {
  // Without these, a frame that is half there would pass for its caller's.
  if (entries_.empty() || exits_.empty()) return std::nullopt;
  if (const Exit* exit = range_holding(exits_, frame.pc)) {
    const auto pc = frame.pc < exit->popped ? frame.stack.word_at(RuntimeAddress{frame.sp})
                                            : frame.registers.get(exit->return_register);
    const auto sp = frame.registers.get(exit->sp_register);
    if (!pc || !sp || frame.is_caller) return std::nullopt;
    return image::FramePointers{*pc, *sp, frame.fp};
  }
  const Entry* entry = range_holding(entries_, frame.pc);
  if (entry && frame.pc < entry->linked) {
    if (entry->linked != entry->end) name_entered_method(frame, named);
    return frame.registers.get(r13) ? step_before_link(frame) : step_from_intrinsic(frame);
  }
  if (entry && !frame.is_caller && frame.fp - frame.sp < fixed_part_size) {
    name_entered_method(frame, named);
    auto caller = Machine(frame).caller_of_frame(frame.fp + 16);
    const auto sp = frame.fp == frame.sp ? frame.registers.get(r13)
                                         : frame.stack.word_at(RuntimeAddress{frame.fp - callers_sp_slot});
    if (!caller || !sp) return std::nullopt;
    caller->sp = *sp;
    return caller;
  }
  return step_linked(frame, named);
}

// A method is called with itself in rbx, and its caller's stack pointer in r13.
void InterpretedFrames::name_entered_method(const image::RuntimeFrame& frame, std::vector<RuntimeAddress>& named) {
  if (frame.is_caller) return;
  if (const auto method = methods_.find(frame.registers.get(rbx).value_or(0)))
    named.push_back(method->address_at_start());
}

std::optional<image::FramePointers> InterpretedFrames::step_before_link(const image::RuntimeFrame& frame) {
  const auto is_link = [&](uint64_t pc, bool) {
    const Entry* entry = range_holding(entries_, pc);
    return entry && entry->linked == pc;
  };
  const auto end = run_code(code_, frame, {start_, end_, 200, is_link});
  const auto sp = end ? end->machine.get(r13) : std::nullopt;
  if (!sp) return std::nullopt;
  if (end->kind == RunEnd::Kind::jumps_indirectly)
    return end->target ? std::optional(image::FramePointers{*end->target, *sp, frame.fp}) : std::nullopt;
  auto caller = end->kind == RunEnd::Kind::landmark ? end->machine.caller_of_frame(*end->machine.get(rsp) + 16)
                                                    : end->machine.caller_on_top();
  if (caller) caller->sp = *sp;
  return caller;
}

// Math.sin and its like call a stub with no frame of their own, and r13 is not known beyond the stub. An interpreted
// caller is found without it.
std::optional<image::FramePointers> InterpretedFrames::step_from_intrinsic(const image::RuntimeFrame& frame) {
  image::RegisterFile registers;
  registers.set(r13, frame.sp + 8);  // It is at least that, above the return address.
  const auto caller = step_before_link({{frame.pc, frame.sp, frame.fp}, frame.is_caller, registers, frame.stack});
  return caller && caller->pc >= start_ && caller->pc < end_ ? caller : std::nullopt;
}

std::optional<image::FramePointers> InterpretedFrames::step_linked(const image::RuntimeFrame& frame,
                                                                   std::vector<RuntimeAddress>& named) {
  const auto word = [&](uint64_t address) { return frame.stack.word_at(RuntimeAddress{address}); };
  const auto address = word(frame.fp - method_slot), saved_bytecode = word(frame.fp - bytecode_slot);
  if (!address || !saved_bytecode || frame.fp < frame.sp + fixed_part_size) return std::nullopt;
  const auto fits = [&](const auto& method) {
    return method && (method->is_native || method->has_bytecode_at(*saved_bytecode));
  };
  auto method = methods_.find(*address);
  if (method && !fits(method)) method = methods_.find_anew(*address);
  if (!fits(method)) return std::nullopt;

  // The frame has the bytecode's address as of the last call. Between calls it is in r13.
  const uint64_t current = frame.is_caller ? 0 : frame.registers.get(r13).value_or(0);
  named.push_back(
      method->address_at((method->has_bytecode_at(current) ? current : *saved_bytecode) - method->bytecodes));
  const auto pc = word(frame.fp + 8), sp = word(frame.fp - callers_sp_slot), fp = word(frame.fp);
  if (!pc || !sp || !fp || *sp <= frame.fp) return std::nullopt;
  return image::FramePointers{*pc, *sp, *fp};
}

}  // namespace sonde::runtimes::hotspot
