#include "runtimes/hotspot/code_runner.h"

#include <absl/container/flat_hash_set.h>

#include "image/unwind/instruction_effect.h"

namespace sonde::runtimes::hotspot {

Machine::Machine(const image::RuntimeFrame& frame) : stack_(&frame.stack), registers_(frame.registers) {
  set(rsp, frame.sp);
  set(rbp, frame.fp);
}

std::optional<uint64_t> Machine::load_word(uint64_t address) const {
  const auto stored = stores_.find(address);
  return stored != stores_.end() ? stored->second : stack_->word_at(RuntimeAddress{address});
}

std::optional<image::FramePointers> Machine::caller_of_frame(uint64_t end) const {
  const auto pc = load_word(end - 8);
  return pc ? std::optional(image::FramePointers{*pc, end, load_word(end - 16).value_or(0)}) : std::nullopt;
}

std::optional<image::FramePointers> Machine::caller_on_top() const {
  const auto sp = get(rsp), pc = sp ? load_word(*sp) : std::nullopt;
  return pc ? std::optional(image::FramePointers{*pc, *sp + 8, get(rbp).value_or(0)}) : std::nullopt;
}

std::optional<unsigned> register_of_jump(ByteSpan code) {
  constexpr std::array<uint8_t, 8> dwarf_numbers = {0, 2, 1, 3, 7, 6, 4, 5};
  const bool is_high = as_text(code).starts_with('\x41');
  const std::string_view text = as_text(code).substr(is_high);
  if (text.size() < 2 || text[0] != '\xff' || (text[1] & 0xf8) != 0xe0) return std::nullopt;
  return is_high ? 8 + (text[1] & 7) : dwarf_numbers[text[1] & 7];
}

namespace {

class CodeRunner {
 public:
  CodeRunner(NearbyReader& code, const RunLimits& limits)
      : code_(code), limits_(limits), budget_(limits.max_instructions) {}

  std::optional<RunEnd> run(const image::RuntimeFrame& frame) {
    ways_.push_back({frame.pc, Machine(frame)});
    std::optional<RunEnd> last_resort;
    while (!ways_.empty() && budget_ > 0) {
      Way way = std::move(ways_.back());
      ways_.pop_back();
      const auto kind = follow(way);
      if (!kind || !way.machine.get(rsp)) continue;
      if (kind != RunEnd::Kind::jumps_out) return RunEnd{*kind, std::move(way.machine), way.target};
      if (!last_resort) last_resort = {*kind, std::move(way.machine), std::nullopt};
    }
    const bool is_endless_loop = has_looped_ && !has_moved_stack_ && limits_.steady_length != SIZE_MAX;
    if (!last_resort && is_endless_loop) return RunEnd{RunEnd::Kind::landmark, Machine(frame), std::nullopt};
    return last_resort;
  }

 private:
  using Effect = image::InstructionEffect;
  using Flow = Effect::Flow;
  struct Way {
    uint64_t pc;
    Machine machine;
    size_t steady_count = 0;
    std::optional<uint64_t> target = std::nullopt;
  };

  bool is_inside(uint64_t pc) const { return pc >= limits_.code_start && pc < limits_.code_end; }
  bool is_landmark(uint64_t pc, bool is_after_call) const {
    return limits_.is_landmark && limits_.is_landmark(pc, is_after_call);
  }
  bool is_new_target(uint64_t pc) {
    const bool is_new = targets_.insert(pc).second;
    has_looped_ |= !is_new;
    return is_new;
  }

  // Nothing at a dead end.
  std::optional<RunEnd::Kind> follow(Way& way) {
    constexpr size_t max_ways = 64;
    for (; budget_ > 0 && is_inside(way.pc); --budget_) {
      const bool is_steady =
          way.steady_count >= limits_.steady_length && is_call_aligned(way.machine.get(rsp).value_or(1));
      if (is_steady || is_landmark(way.pc, false)) return RunEnd::Kind::landmark;
      const ByteSpan bytes = code_.from(way.pc);
      const Effect effect = image::decode_x86_effect(bytes, true);
      apply(effect, way.machine);
      has_moved_stack_ |= effect.writes(rsp);
      way.steady_count = effect.writes(rsp) ? 0 : way.steady_count + 1;
      way.pc += effect.length;
      const uint64_t target = way.pc + effect.distance;
      switch (effect.flow) {
        case Flow::goes_on:
          break;
        case Flow::may_jump:
          if (is_inside(target) && ways_.size() < max_ways && is_new_target(target))
            ways_.push_back({target, way.machine, way.steady_count});
          break;
        case Flow::jumps:
          if (!is_inside(target)) return RunEnd::Kind::jumps_out;
          if (!is_new_target(target)) return std::nullopt;
          way.pc = target;
          break;
        case Flow::calls:
          if (is_landmark(way.pc, true)) return RunEnd::Kind::landmark;
          if (effect.is_direct && effect.distance == 0) return std::nullopt;  // It makes up a return address.
          forget_scratch_registers(way.machine);
          break;
        case Flow::jumps_indirectly:
          way.target = way.machine.get(register_of_jump(bytes).value_or(image::followed_registers));
          return RunEnd::Kind::jumps_indirectly;
        case Flow::leaves:
          return RunEnd::Kind::returns;
        case Flow::stops:
          return std::nullopt;
      }
    }
    return std::nullopt;
  }

  static void forget_scratch_registers(Machine& machine) {
    for (unsigned number = 0; number < r12; ++number) {
      if (number != rbx && number != rbp && number != rsp) machine.set(number, std::nullopt);
    }
  }

  static void apply(const Effect& effect, Machine& machine) {
    using Kind = Effect::Move::Kind;
    for (const Effect::Move& move : effect.moves()) {
      const auto base = machine.get(move.base);
      const auto address = base ? std::optional(*base + move.operand) : std::nullopt;
      if (move.kind == Kind::store) {
        if (address && (move.base == rsp || move.base == rbp)) machine.store_word(*address, machine.get(move.value));
      } else if (move.kind == Kind::load) {
        machine.set(move.value, address ? machine.load_word(*address) : std::nullopt);
      } else {
        machine.set(move.value, move.kind == Kind::set ? address : std::nullopt);
      }
    }
    for (uint64_t bits = effect.overwritten; bits != 0; bits &= bits - 1) {
      const unsigned number = std::countr_zero(bits);
      // The JVM masks the stack pointer only to align it.
      const auto sp = number == rsp ? machine.get(rsp) : std::nullopt;
      machine.set(number, sp ? std::optional(*sp & ~uint64_t{15}) : std::nullopt);
    }
  }

  NearbyReader& code_;
  const RunLimits& limits_;
  size_t budget_;
  std::vector<Way> ways_;
  absl::flat_hash_set<uint64_t> targets_;
  bool has_moved_stack_ = false;
  bool has_looped_ = false;
};

}  // namespace

std::optional<RunEnd> run_code(NearbyReader& code, const image::RuntimeFrame& frame, const RunLimits& limits) {
  return CodeRunner(code, limits).run(frame);
}

}  // namespace sonde::runtimes::hotspot
