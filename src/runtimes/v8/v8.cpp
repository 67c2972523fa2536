// V8, as in Node.js. Its frames lie on the native stack, linked by frame pointers wherever code has built one.
#include "image/unwind/instruction_effect.h"
#include "runtimes/v8/builtins.h"
#include "runtimes/v8/frame_namer.h"
#include "runtimes/v8/frame_state.h"

namespace sonde::runtimes::v8 {
namespace {

using image::FramePointers;
using image::RuntimeFrame;

class JavaScriptFrames : public image::RuntimeFrames {
 public:
  JavaScriptFrames(const RuntimeProcess& process, const Layout& layout, BuiltinTable builtins)
      : process_(process), layout_(layout), builtins_(std::move(builtins)) {}

  bool owns(uint64_t pc, bool is_in_file) override {
    places_.explore(pc, is_in_file);
    return !is_in_file || places_.offset_of(pc);
  }

  std::optional<FramePointers> step(const RuntimeFrame& frame, std::vector<RuntimeAddress>& named) override {
    namer_.begin_frame();
    const auto builtin = places_.offset_of(frame.pc);
    if (!builtin) return step_out_of_generated(frame, named);
    const auto caller = step_out_of_builtin(frame, *builtin, named);
    if (const auto original = places_.named_address(frame.pc); named.empty() && raw(original) != frame.pc)
      named.push_back(original);
    return caller;
  }

 private:
  using Role = BuiltinTable::Role;
  using Kind = CompiledCode::Kind;

  static bool has_frame(const FrameState& state) { return state.kind == FrameState::Kind::framed; }
  FrameSlots slots_at(const RuntimeFrame& frame, uint64_t fp) const {
    return FrameSlots::read(frame.stack, fp, layout_);
  }

  ByteSpan builtin_bytes_from(uint64_t offset) const {
    return builtins_.code().subspan(std::min<uint64_t>(offset, builtins_.code().size()));
  }

  FrameState state_in_builtin(uint64_t offset) {
    const auto [known, is_new] = builtin_states_.try_emplace(offset);
    if (!is_new) return known->second;
    const CodeToFollow code{
        .bytes_from = [this](uint64_t at) { return builtin_bytes_from(at); },
        .needs_no_frame = [this](uint64_t at) { return builtins_.role_at(at) == Role::write_barrier; }};
    return known->second = find_frame_state(code, offset);
  }

  std::optional<FramePointers> step_out_of_builtin(const RuntimeFrame& frame, uint64_t offset,
                                                   std::vector<RuntimeAddress>& named) {
    const Role role = builtins_.role_at(offset - uint64_t{frame.is_caller});
    if (role == Role::deoptimizer) return std::nullopt;
    FrameState state = state_in_builtin(offset);
    // After a call that never returns there is no code to follow.
    if (state.kind == FrameState::Kind::unknown && frame.is_caller) state.kind = FrameState::Kind::framed;
    const auto caller = caller_of(frame, state);
    if (role == Role::runs_function && has_frame(state)) {
      if (const FrameSlots slots = slots_at(frame, frame.fp); slots.bytecode != 0)
        named.push_back(namer_.name_interpreted(slots));
    }
    if (role != Role::handler || !caller) return caller;
    // The interpreter's frame is taken in the same step, so that the handler leaves no frame of its own.
    const FrameSlots slots = slots_at(frame, caller->fp);
    if (slots.bytecode == 0) return std::nullopt;
    named.push_back(namer_.name_interpreted(slots, frame.is_caller ? nullptr : &frame.registers));
    return caller_by_record(frame.stack, caller->fp, caller->sp);
  }

  // Baseline code starts by calling the builtin that builds its frame.
  static bool is_before_first_call(const CompiledCode& code, uint64_t address) {
    for (uint64_t at = code.start; at < address;) {
      const auto effect = image::decode_x86_effect(code.bytes_from(at), true);
      if (effect.flow != image::InstructionEffect::Flow::goes_on) return false;
      at += effect.length;
    }
    return true;
  }

  FrameState state_in_compiled(const CompiledCode& code, uint64_t address) const {
    if (code.kind == Kind::baseline) return is_before_first_call(code, address) ? state_at_entry : framed_state;
    const auto bytes_from = [&](uint64_t at) {
      const auto builtin = places_.offset_of(at);
      return builtin ? builtin_bytes_from(*builtin) : code.bytes_from(at);
    };
    const bool is_interpreter = code.kind == Kind::interpreter;
    return find_frame_state(
        {.bytes_from = bytes_from, .has_jump_tables = !is_interpreter, .is_mostly_framed = !is_interpreter}, address);
  }

  // WebAssembly's code lies outside the heap, and its leaves may have no frame at all.
  FrameState state_outside_heap(uint64_t address) const {
    constexpr size_t longest_instruction = 15, max_reads = 16;
    std::array<std::byte, 1024> window;
    uint64_t start = 0, size = 0, reads = 0;
    const auto bytes_from = [&](uint64_t at) {
      if (at - start >= size || size - (at - start) < longest_instruction) {
        start = at;
        size = ++reads <= max_reads ? process_.memory.read_some(at, window) : 0;
      }
      return ByteSpan(window).first(size).subspan(at - start);
    };
    return find_frame_state({.bytes_from = bytes_from, .has_jump_tables = true}, address);
  }

  std::optional<FramePointers> step_out_of_generated(const RuntimeFrame& frame, std::vector<RuntimeAddress>& named) {
    FrameSlots slots = slots_at(frame, frame.fp);
    FrameState state = framed_state;
    CompiledCode* code = nullptr;
    if (frame.is_caller) {
      if (!slots.is_marked()) code = namer_.find_code(frame.pc - 1, slots);
    } else {
      // Whose frame the slots are in is not known yet. Searching the heap in vain is slow, so WebAssembly is spared it.
      const bool is_outside_heap =
          slots.marker == uint64_t(layout_.frame.wasm_marker) && !namer_.has_known_code_at(frame.pc);
      code = is_outside_heap ? nullptr : namer_.find_code(frame.pc, {});
      state = code ? state_in_compiled(*code, frame.pc) : state_outside_heap(frame.pc);
      if (!has_frame(state)) slots = {};
      if (code && slots.is_of_function()) code = namer_.find_code(frame.pc, slots);
    }
    name_generated(frame, code, slots, named);
    return caller_of(frame, state);
  }

  void name_generated(const RuntimeFrame& frame, CompiledCode* code, FrameSlots slots,
                      std::vector<RuntimeAddress>& named) {
    constexpr unsigned function_register = 5;
    const Kind kind = code ? code->kind : Kind::other;
    const uint64_t offset = code ? frame.pc - code->start : 0;
    if (kind == Kind::optimized) {
      namer_.name_optimized(*code, offset, frame.is_caller, named);
    } else if (kind == Kind::baseline) {
      if (slots.clues.function == 0) slots.clues.function = frame.registers.get(function_register).value_or(0);
      named.push_back(namer_.name_baseline(*code, offset - uint64_t{frame.is_caller}, slots));
    } else if (kind == Kind::regexp || slots.marker == uint64_t(layout_.frame.regexp_marker)) {
      named.push_back(namer_.name_regexp());
    } else if (kind == Kind::interpreter && slots.bytecode != 0) {
      named.push_back(namer_.name_interpreted(slots));
    } else if (!code && slots.is_of_function()) {
      named.push_back(namer_.unreadable());
    }
  }

  const RuntimeProcess& process_;
  Layout layout_;
  BuiltinTable builtins_;
  BuiltinPlaces places_{process_, builtins_};
  FrameNamer namer_{process_, layout_};
  absl::flat_hash_map<uint32_t, FrameState> builtin_states_;  // By offset, so the builtins' size bounds it.
};

Result<Runtime> attach(const RuntimeProcess& process) {
  const Layout layout = SONDE_TRY(read_layout(process.binary));
  return std::make_unique<JavaScriptFrames>(process, layout, SONDE_TRY(BuiltinTable::read(process.binary)));
}

}  // namespace
}  // namespace sonde::runtimes::v8

const sonde::runtimes::RuntimeKind sonde::runtimes::v8_runtime{
    .language = "javascript", .title = "Node.js", .library = "libnode", .symbol = "v8dbg_SmiTag", .attach = v8::attach};
