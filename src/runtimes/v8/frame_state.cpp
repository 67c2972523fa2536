#include "runtimes/v8/frame_state.h"

#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>

#include "image/unwind/instruction_effect.h"
#include "runtimes/v8/layout.h"

namespace sonde::runtimes::v8 {
namespace {

using Effect = image::InstructionEffect;

constexpr uint8_t register_count = 16;

Operand plus(Operand operand, int64_t more) {
  if (more == 0) return operand;
  if (operand.base == Operand::unknown || operand.is_loaded) return {};
  return {operand.base, false, static_cast<int32_t>(operand.offset + more)};
}

// Where the return address is lost on one way, as in a loop that moves it, another may keep it.
bool is_usable(const FrameState& state) {
  return state.kind == FrameState::Kind::framed || state.return_address.base != Operand::unknown;
}

// For `push N(%rsp)`, by which a tail call moves the return address to make room for more arguments.
std::optional<int8_t> pushed_stack_slot(ByteSpan instruction) {
  const std::string_view bytes = as_text(instruction);
  if (bytes.starts_with("\xff\x34\x24")) return 0;
  return bytes.size() > 3 && bytes.starts_with("\xff\x74\x24") ? std::optional(load<int8_t>(&instruction[3]))
                                                               : std::nullopt;
}

// One way through the code, and what it has done to the registers and the stack.
class Way {
 public:
  explicit Way(uint64_t start) : address(start) {
    for (uint8_t number = 0; number < register_count; ++number) registers_[number] = {number};
  }

  // Gives the state if the instruction shows it.
  std::optional<FrameState> run(const Effect& effect, ByteSpan instruction) {
    using Kind = Effect::Move::Kind;
    for (const Effect::Move& move : effect.moves()) {
      if (move.value >= register_count || move.base >= register_count) continue;
      const Operand sum = plus(registers_[move.base], move.operand);
      if (move.kind == Kind::set && move.value == rbp && move.base == rsp) return before_frame();
      const bool takes_frame_down = (move.kind == Kind::set && move.value == rsp && move.base == rbp) ||
                                    (move.kind == Kind::load && move.value == rbp);
      if (takes_frame_down) return framed_state;
      if (move.kind == Kind::store) {
        store(sum, registers_[move.value]);
      } else {
        set(move.value, move.kind == Kind::set ? sum : move.kind == Kind::load ? load(sum) : Operand());
      }
    }
    // The decoder does not report what is stored by the push of a number or of memory.
    const auto moves = effect.moves();
    if (moves.size() == 1 && moves[0].kind == Kind::set && moves[0].value == rsp && moves[0].operand == -word_size) {
      const auto slot = pushed_stack_slot(instruction);
      store(registers_[rsp], slot ? load(plus(registers_[rsp], word_size + *slot)) : Operand());
    }
    for (uint8_t number = 0; number < register_count; ++number) {
      if (effect.overwritten >> number & 1) set(number, {});
    }
    return std::nullopt;
  }

  FrameState on_leaving() const { return {FrameState::Kind::frameless, load(registers_[rsp]), registers_[rbp]}; }

  uint64_t address;

 private:
  using Stored = std::pair<Operand, Operand>;

  FrameState before_frame() const {
    return {FrameState::Kind::frameless, load(plus(registers_[rsp], word_size)), load(registers_[rsp])};
  }

  // A stack pointer that cannot be followed gets a name, so that what is pushed there is found again.
  void set(uint8_t number, Operand value) {
    const bool is_lost = number == rsp && (value.base == Operand::unknown || value.is_loaded);
    registers_[number] = is_lost && next_name_ != Operand::unknown ? Operand{next_name_++} : value;
  }

  Operand load(Operand place) const {
    if (place.base == Operand::unknown || place.is_loaded) return {};
    const auto* const found = std::ranges::find(stored_, place, &Stored::first);
    if (found != stored_.end()) return found->second;
    return place.base < register_count ? Operand{place.base, true, place.offset} : Operand();
  }

  void store(Operand place, Operand value) {
    if (place.base == Operand::unknown || place.is_loaded) return;
    auto* const found = std::ranges::find(stored_, place, &Stored::first);
    (found != stored_.end() ? *found : stored_.emplace_back()) = {place, value};
  }

  std::array<Operand, register_count> registers_;
  absl::InlinedVector<Stored, 4> stored_;
  uint8_t next_name_ = register_count;
};

std::optional<uint64_t> value_of(const image::RuntimeFrame& frame, Operand operand) {
  const auto base = operand.base == rsp             ? frame.sp
                    : operand.base == rbp           ? frame.fp
                    : operand.base < register_count ? frame.registers.get(operand.base)
                                                    : std::nullopt;
  if (!base) return std::nullopt;
  const uint64_t sum = *base + operand.offset;
  return operand.is_loaded ? frame.stack.word_at(RuntimeAddress{sum}) : sum;
}

}  // namespace

FrameState find_frame_state(const CodeToFollow& code, uint64_t address) {
  using enum Effect::Flow;
  const size_t max_instructions = code.is_mostly_framed ? 48 : 2000;
  std::vector<Way> ways{Way(address)};
  absl::flat_hash_set<uint64_t> seen;
  FrameState doubtful;
  while (!ways.empty()) {
    Way way = std::move(ways.back());
    ways.pop_back();
    while (seen.size() < max_instructions && seen.insert(way.address).second) {
      const ByteSpan bytes = code.bytes_from(way.address);
      const Effect effect = image::decode_x86_effect(bytes, true);
      if (effect.flow == stops) break;
      std::optional<FrameState> state = way.run(effect, bytes);
      if (!state && (effect.flow == leaves || (effect.flow == jumps_indirectly && !code.has_jump_tables)))
        state = way.on_leaving();
      if (state && is_usable(*state)) return *state;
      if (state) doubtful = *state;
      if (state || effect.flow == jumps_indirectly) break;
      way.address += effect.length;
      const uint64_t target = way.address + effect.distance;
      if (effect.flow == calls && !(effect.is_direct && code.needs_no_frame && code.needs_no_frame(target)))
        return framed_state;
      if (effect.flow == may_jump) ways.emplace_back(way).address = target;
      if (effect.flow == jumps) way.address = target;
    }
  }
  return doubtful.kind == FrameState::Kind::unknown && code.is_mostly_framed ? framed_state : doubtful;
}

std::optional<image::FramePointers> caller_by_record(const image::StackCopy& stack, uint64_t fp, uint64_t lowest) {
  if (fp < lowest || fp % word_size != 0) return std::nullopt;
  const auto callers_fp = stack.word_at(RuntimeAddress{fp}), pc = stack.word_at(RuntimeAddress{fp + word_size});
  if (!callers_fp || !pc) return std::nullopt;
  return image::FramePointers{*pc, fp + 2 * word_size, *callers_fp};
}

std::optional<image::FramePointers> caller_of(const image::RuntimeFrame& frame, const FrameState& state) {
  if (state.kind == FrameState::Kind::framed) return caller_by_record(frame.stack, frame.fp, frame.sp);
  const Operand& slot = state.return_address;
  const auto pc = value_of(frame, slot), fp = value_of(frame, state.callers_fp);
  if (!pc || !fp) return std::nullopt;
  const uint64_t sp = slot.base == rsp && slot.is_loaded ? frame.sp + slot.offset + word_size : frame.sp;
  return sp > frame.sp || !frame.is_caller ? std::optional(image::FramePointers{*pc, sp, *fp}) : std::nullopt;
}

}  // namespace sonde::runtimes::v8
