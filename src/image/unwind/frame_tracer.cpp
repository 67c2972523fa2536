#include "image/unwind/frame_tracer.h"

#include <deque>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "image/unwind/instruction_effect.h"

namespace sonde::image {
namespace {

using EffectFlow = InstructionEffect::Flow;

// The unrolled kernels of codecs and BLAS libraries have some ten thousand.
constexpr size_t max_traced_instructions = 30'000;

// A symbol plus a number. The symbols are nothing known, zero, each register at the start, and words that were loaded.
struct TracedValue {
  static constexpr uint32_t unknown = 0, zero = 1, first_register = 2, first_made = first_register + followed_registers;
  static TracedValue of_register(unsigned number) { return {first_register + number}; }

  uint32_t symbol = unknown;
  int64_t offset = 0;

  TracedValue plus(int64_t more) const {
    const auto sum = static_cast<int32_t>(static_cast<uint64_t>(offset) + static_cast<uint64_t>(more));
    return symbol == unknown ? TracedValue() : TracedValue{symbol, sum};
  }
  std::optional<uint8_t> base_register() const {
    return symbol >= first_register && symbol < first_made ? std::optional<uint8_t>(symbol - first_register)
                                                           : std::nullopt;
  }
  bool operator==(const TracedValue&) const = default;
};

struct TracedState {
  struct Stored {
    TracedValue address, value;
  };

  LinkAddress at{};
  bool is_certain = true;
  std::array<TracedValue, followed_registers> registers;
  std::vector<Stored> stored;
};

// Visits each instruction once, by the way that assumes least.
class Tracer {
 public:
  Tracer(UnwindCpu cpu, LinkedBytes code, LinkAddress start) : cpu_(cpu), roles_(register_roles(cpu)), code_(code) {
    TracedState& first = ways_.emplace_back(TracedState{start});
    for (unsigned number = 0; number < followed_registers; ++number)
      first.registers[number] = TracedValue::of_register(number);
  }

  enum class Next : uint8_t { step, end_way, end_run };

  // `visit(state, effect)` sees the state before each instruction.
  template <typename Visit>
  void run(Visit visit) {
    while (!ways_.empty()) {
      TracedState state = std::move(ways_.front());
      ways_.pop_front();
      for (bool goes_on = true; goes_on && is_first_visit(state);) {
        const InstructionEffect effect = decode_effect(cpu_, code_.from(state.at));
        const Next next = visit(std::as_const(state), effect);
        if (next == Next::end_run) return;
        goes_on = next == Next::step && step(state, effect);
      }
    }
  }

  void add_doubtful_way(TracedState state, LinkAddress at) {
    state.at = at;
    state.is_certain = false;
    ways_.push_back(std::move(state));
  }

  bool has_seen(LinkAddress address) const { return seen_.contains(address); }
  // Whether two ways reach one instruction with different stack pointers.
  bool has_variable_frame() const { return has_variable_frame_; }

  // Where a value was loaded from.
  std::optional<TracedValue> origin_of(TracedValue value) const {
    if (value.symbol < TracedValue::first_made) return std::nullopt;
    const TracedValue address = origins_[value.symbol - TracedValue::first_made];
    return address.symbol == TracedValue::unknown ? std::nullopt : std::optional(address);
  }

  TracedValue load(const TracedState& state, TracedValue address) {
    if (address.symbol <= TracedValue::zero) return {};
    const auto stored = std::ranges::find(state.stored, address, &TracedState::Stored::address);
    return stored == state.stored.end() ? symbol_for(address) : stored->value;
  }

 private:
  static constexpr size_t max_stored = 48;  // Registers are saved first.

  bool is_first_visit(const TracedState& state) {
    if (seen_.size() == max_traced_instructions) return false;
    const TracedValue sp = state.registers[roles_.stack_pointer];
    const auto [earlier, is_new] = seen_.try_emplace(state.at, sp);
    // After a call that never returns, the way may have run into code with another frame.
    has_variable_frame_ |= state.is_certain ? earlier->second != sp : earlier->second.symbol != sp.symbol;
    return is_new;
  }

  TracedValue symbol_for(TracedValue origin) {
    const auto next = static_cast<uint32_t>(TracedValue::first_made + origins_.size());
    const auto [entry, is_new] = symbols_.try_emplace({origin.symbol, origin.offset}, next);
    if (is_new) origins_.push_back(origin);
    return {entry->second};
  }

  static void store(TracedState& state, TracedValue address, TracedValue value) {
    if (address.symbol <= TracedValue::zero) return;
    const auto stored = std::ranges::find(state.stored, address, &TracedState::Stored::address);
    if (stored != state.stored.end()) {
      stored->value = value;
    } else if (value.symbol > TracedValue::zero && state.stored.size() < max_stored) {
      state.stored.push_back({address, value});
    }
  }

  void apply(TracedState& state, const InstructionEffect::Move& move) {
    using Kind = InstructionEffect::Move::Kind;
    TracedValue& value = state.registers[move.value];
    const TracedValue base = state.registers[move.base];
    switch (move.kind) {
      case Kind::set:
        value = base.plus(move.operand);
        break;
      case Kind::set_constant:
        value = {TracedValue::zero, move.operand};
        break;
      case Kind::add:
      case Kind::subtract: {
        const TracedValue amount = state.registers[move.operand];
        const bool is_fixed = amount.symbol == TracedValue::zero;
        value = is_fixed ? base.plus(move.kind == Kind::add ? amount.offset : -amount.offset) : TracedValue();
        break;
      }
      case Kind::load:
        value = load(state, base.plus(move.operand));
        break;
      case Kind::store:
        store(state, base.plus(move.operand), value);
    }
  }

  // False at the end of this way.
  bool step(TracedState& state, const InstructionEffect& effect) {
    for (const InstructionEffect::Move& move : effect.moves()) apply(state, move);
    for (uint64_t left = effect.overwritten; left != 0; left &= left - 1) state.registers[std::countr_zero(left)] = {};
    // What is saved on a realigned stack can still be found again.
    if (TracedValue& sp = state.registers[roles_.stack_pointer]; sp.symbol == TracedValue::unknown)
      sp = symbol_for({TracedValue::unknown, static_cast<int64_t>(raw(state.at))});
    const LinkAddress next = state.at + effect.length;
    state.at = next;
    switch (effect.flow) {
      case EffectFlow::goes_on:
        return true;
      case EffectFlow::jumps:
        state.at = next + effect.distance;
        return true;
      case EffectFlow::may_jump:  // The later of the two is the nearer to the end.
        ways_.push_front(state);
        (effect.distance > 0 ? state : ways_.front()).at = next + effect.distance;
        return true;
      case EffectFlow::calls:
        // Code relies only on what its callee keeps, so the other registers need not be forgotten.
        state.registers[roles_.return_address] = {};
        add_doubtful_way(std::move(state), next);
        return false;
      default:
        return false;
    }
  }

  UnwindCpu cpu_;
  RegisterRoles roles_;
  LinkedBytes code_;
  std::deque<TracedState> ways_;
  absl::flat_hash_map<LinkAddress, TracedValue> seen_;  // With the stack pointer there.
  absl::flat_hash_map<std::pair<uint32_t, int64_t>, uint32_t> symbols_;
  std::vector<TracedValue> origins_;
  bool has_variable_frame_ = false;
};

using RegisterRule = SavedRegister::RegisterRule;

// `state` is that at a return, in terms of the registers where the trace began.
std::optional<FrameRule> rule_from_return(UnwindCpu cpu, Tracer& tracer, const TracedState& state) {
  const RegisterRoles roles = register_roles(cpu);
  const bool pops_address = cpu != UnwindCpu::arm64;
  const TracedValue sp = state.registers[roles.stack_pointer], cfa = sp.plus(pops_address ? roles.word_size : 0);
  FrameRule rule{.return_register = roles.return_address, .cfa_offset = static_cast<uint64_t>(cfa.offset)};
  const std::optional<TracedValue> slot = tracer.origin_of(cfa);
  const std::optional<uint8_t> base = slot.value_or(cfa).base_register();
  if (!base) return std::nullopt;
  rule.cfa_register = *base;
  if (slot) rule.cfa_slot = slot->offset;

  for (uint64_t left = roles.callee_saved | uint64_t{1} << roles.return_address; left != 0; left &= left - 1) {
    const auto number = static_cast<uint8_t>(std::countr_zero(left));
    const bool is_address = number == roles.return_address;
    const TracedValue value = is_address && pops_address ? tracer.load(state, sp) : state.registers[number];
    if (value == TracedValue::of_register(number)) continue;
    const std::optional<TracedValue> origin = tracer.origin_of(value);
    if (value.offset == 0 && origin && origin->symbol == cfa.symbol) {
      rule.saved.push_back({number, RegisterRule::at_offset, static_cast<uint64_t>(origin->offset - cfa.offset)});
    } else if (const auto holder = value.base_register(); holder && value.offset == 0) {
      rule.saved.push_back({number, RegisterRule::in_register, *holder});
    } else if (is_address) {
      return std::nullopt;
    } else {
      rule.saved.push_back({number, RegisterRule::lost});
    }
  }
  rule.classify(cpu);
  return rule;
}

// `state` is in terms of the registers at the function's start.
std::optional<FrameRule> rule_from_entry(UnwindCpu cpu, const TracedState& state, uint8_t base) {
  const RegisterRoles roles = register_roles(cpu);
  const bool pushes_address = cpu != UnwindCpu::arm64;
  const TracedValue cfa = TracedValue::of_register(roles.stack_pointer).plus(pushes_address ? roles.word_size : 0);
  const int64_t size = cfa.offset - state.registers[base].offset;
  if (state.registers[base].symbol != cfa.symbol || size < cfa.offset) return std::nullopt;
  FrameRule rule{
      .cfa_register = base, .return_register = roles.return_address, .cfa_offset = static_cast<uint64_t>(size)};

  for (uint64_t left = roles.callee_saved | uint64_t{1} << roles.return_address; left != 0; left &= left - 1) {
    const auto number = static_cast<uint8_t>(std::countr_zero(left));
    const TracedValue original = TracedValue::of_register(number);
    const auto stored = std::ranges::find_if(state.stored, [&](const TracedState::Stored& each) {
      return each.value == original && each.address.symbol == cfa.symbol && each.address.offset < 0;
    });
    if (number == roles.return_address && pushes_address) {
      rule.saved.push_back({number, RegisterRule::at_offset, static_cast<uint64_t>(-cfa.offset)});
    } else if (stored != state.stored.end()) {
      rule.saved.push_back(
          {number, RegisterRule::at_offset, static_cast<uint64_t>(stored->address.offset - cfa.offset)});
    } else if (state.registers[number] != original) {
      if (number == roles.return_address) return std::nullopt;
      rule.saved.push_back({number, RegisterRule::lost});
    }
  }
  rule.classify(cpu);
  return rule;
}

bool is_padding_before_start(UnwindCpu cpu, LinkedBytes code, LinkAddress address,
                             const std::function<StartKind(LinkAddress)>& start_at) {
  constexpr uint64_t largest_alignment = 64;
  for (LinkAddress at = address; at - address < largest_alignment;) {
    if (start_at(at) != StartKind::none) return true;
    const InstructionEffect effect = decode_effect(cpu, code.from(at));
    const auto changes_nothing = [](const InstructionEffect::Move& move) {
      return move.kind == InstructionEffect::Move::Kind::set && move.value == move.base && move.operand == 0;
    };
    if (effect.flow != EffectFlow::goes_on || effect.overwritten != 0 ||
        !std::ranges::all_of(effect.moves(), changes_nothing))
      return false;
    at = at + effect.length;
  }
  return false;
}

}  // namespace

// What follows an indirect jump is most often one of its targets. If the jump was a tail call, it is another function,
// which returns to the same place.
std::optional<WayOut> trace_way_out(UnwindCpu cpu, LinkedBytes code, LinkAddress address) {
  Tracer tracer(cpu, code, address);
  std::optional<WayOut> found, as_tail_call;
  tracer.run([&](const TracedState& state, const InstructionEffect& effect) {
    if (effect.flow == EffectFlow::jumps_indirectly) {
      tracer.add_doubtful_way(state, state.at + effect.length);
      if (auto rule = as_tail_call ? std::nullopt : rule_from_return(cpu, tracer, state))
        as_tail_call = {*std::move(rule)};
    } else if (effect.flow == EffectFlow::leaves) {
      if (auto rule = rule_from_return(cpu, tracer, state)) found = {*std::move(rule), state.is_certain};
    }
    return found ? Tracer::Next::end_run : Tracer::Next::step;
  });
  return found ? found : as_tail_call;
}

std::vector<FrameRule> trace_way_in(UnwindCpu cpu, LinkedBytes code, LinkAddress start, LinkAddress address,
                                    const std::function<StartKind(LinkAddress)>& start_at) {
  const RegisterRoles roles = register_roles(cpu);
  const auto depth = [&](const TracedState& state) {
    const TracedValue sp = state.registers[roles.stack_pointer];
    return sp.base_register() == roles.stack_pointer ? -sp.offset : INT64_MAX;
  };
  Tracer tracer(cpu, code, start);
  std::optional<TracedState> found, at_dispatch;
  std::deque<LinkAddress> unreached;
  const auto visit = [&](const TracedState& state, const InstructionEffect& effect) {
    if (state.at == address) found = state;
    if (effect.flow == EffectFlow::jumps_indirectly && !at_dispatch && depth(state) > 0) at_dispatch = state;
    const LinkAddress next = state.at + effect.length;
    const bool is_last_call = effect.flow == EffectFlow::calls && is_padding_before_start(cpu, code, next, start_at);
    const bool falls_through = effect.flow == EffectFlow::goes_on || effect.flow == EffectFlow::may_jump ||
                               (effect.flow == EffectFlow::calls && !is_last_call);
    if (is_last_call && next == address) return Tracer::Next::step;  // Its own frame is the one that is wanted.
    if (!falls_through && next > start && next <= address) unreached.push_back(next);
    return is_last_call ? Tracer::Next::end_way : Tracer::Next::step;
  };
  tracer.run(visit);
  for (; !found && at_dispatch && !unreached.empty(); unreached.pop_front()) {
    if (tracer.has_seen(unreached.front()) || start_at(unreached.front()) == StartKind::called) continue;
    tracer.add_doubtful_way(*at_dispatch, unreached.front());
    tracer.run(visit);
  }
  if (!found) return {};

  const bool is_variable = tracer.has_variable_frame() || depth(*found) == INT64_MAX;
  std::vector<FrameRule> rules;
  const auto try_base = [&](uint8_t base) {
    std::optional<FrameRule> rule = rule_from_entry(cpu, *found, base);
    // Any register may point at a local variable, but one that differs from way to way would mislead.
    const bool is_lasting = rule && (base == roles.stack_pointer || is_variable || rule->has_frame_record);
    if (is_lasting) rules.push_back(*std::move(rule));
    return is_lasting;
  };
  if (!try_base(roles.frame_pointer)) {
    for (uint64_t left = roles.callee_saved; left != 0 && !try_base(std::countr_zero(left));) left &= left - 1;
  }
  if (!is_variable || rules.empty()) try_base(roles.stack_pointer);
  return rules;
}

bool Reach::contains(LinkAddress address) const {
  const auto after = std::ranges::upper_bound(ranges, address, {}, &CodeRange::start);
  return after != ranges.begin() && address - after[-1].start < after[-1].size;
}

Reach trace_reach(UnwindCpu cpu, LinkedBytes code, LinkAddress start) {
  Reach reach;
  absl::flat_hash_set<LinkAddress> seen;
  for (std::vector<LinkAddress> ways{start}; !ways.empty() && seen.size() < max_traced_instructions;) {
    const LinkAddress first = ways.back();
    ways.pop_back();
    LinkAddress at = first;
    for (bool goes_on = true; goes_on && seen.size() < max_traced_instructions && seen.insert(at).second;) {
      const InstructionEffect effect = decode_effect(cpu, code.from(at));
      const bool is_plain_return = effect.length == 1 || as_text(code.from(at)).starts_with("\xc0\x03\x5f\xd6");
      at = at + effect.length;
      if (effect.flow == EffectFlow::jumps || effect.flow == EffectFlow::may_jump) ways.push_back(at + effect.distance);
      reach.is_open |=
          effect.flow == EffectFlow::jumps_indirectly || (effect.flow == EffectFlow::leaves && !is_plain_return);
      goes_on =
          effect.flow == EffectFlow::goes_on || effect.flow == EffectFlow::may_jump || effect.flow == EffectFlow::calls;
    }
    if (at != first) reach.ranges.push_back({first, at - first});
  }
  reach.is_open |= seen.size() == max_traced_instructions;
  std::ranges::sort(reach.ranges, {}, &CodeRange::start);
  return reach;
}

}  // namespace sonde::image
