#include "profile/data_types/type_tracker.h"

#include <ranges>

#include "profile/data_types/tracked_state.h"

namespace sonde::profile {
namespace {

using OperandKind = X86Operand::Kind;

class TypeTracker {
 public:
  TypeTracker(const image::Code& code, Dwarf_Die function, VariablePlaces& variables, image::Disassembler& disassembler)
      : variables_(variables), places_(variables.places_in(function)), start_(code.origin) {
    for (size_t offset = 0; offset < code.bytes.size();) {
      const image::Instruction decoded = disassembler.decode(ByteSpan(code.bytes).subspan(offset), start_ + offset);
      steps_.push_back({start_ + offset, decoded.mnemonic.substr(decoded.mnemonic.rfind(' ') + 1),
                        x86_operands(decoded), decoded.flow, decoded.target});
      offset += decoded.size;
    }
    for (const ObjectPlace& place : places_) {
      auto step = std::ranges::lower_bound(steps_, raw(place.range.start), {}, &Step::address);
      for (; place.is_pointed_to && step != steps_.end() && step->address < raw(place.range.end); ++step)
        step->add(place);
    }
    std::erase_if(places_, std::mem_fn(&ObjectPlace::is_pointed_to));
    // The cold part of a function starts with its frame half built.
    if (probe::start_of(function) == LinkAddress{start_})
      arrivals_[start_].registers[x86::rsp] = {.offset = -8, .is_in_frame = true};
  }

  std::map<uint64_t, DataAccess> run() {
    constexpr int most_sweeps = 24;
    for (int sweeps = 0; sweeps < most_sweeps; ++sweeps) {
      if (!sweep()) return std::move(accesses_);
    }
    return {};
  }

 private:
  struct Step {
    uint64_t address;
    std::string mnemonic;
    std::vector<X86Operand> operands;
    image::Flow flow;
    std::optional<uint64_t> target;
    std::vector<std::pair<int, Pointer>> described;  // By the debug info.

    // A register can point to an object and to its first member at once.
    void add(const ObjectPlace& place) {
      const Pointer pointer{place.type, -place.offset};
      const auto known = std::ranges::find(described, place.base, &std::pair<int, Pointer>::first);
      if (known == described.end()) return described.push_back({place.base, pointer});
      if (known->second.type->size() < place.type->size()) known->second = pointer;
    }
    bool is(std::string_view name) const {
      return mnemonic.starts_with(name) && (mnemonic == name || mnemonic.substr(name.size()) == "q");
    }
    bool is_padding() const {
      return mnemonic.starts_with("nop") || mnemonic == "int3" ||
             (mnemonic == "xchg" && operands.size() == 2 && operands[0].base == operands[1].base);
    }
  };

  // Returns whether a jump back has changed what is known at its target.
  bool sweep() {
    bool has_changed = false;
    accesses_.clear();
    std::optional<TrackedState> state;
    TrackedState hidden_entry;  // For what only a jump table, an exception or a jump back leads to.
    for (const Step& step : steps_) {
      const auto arrival = arrivals_.find(step.address);
      if (arrival != arrivals_.end() && state) state->meet(arrival->second);
      if (arrival != arrivals_.end() && !state) state = arrival->second;
      if (!state && step.is_padding()) continue;
      if (!state) state = hidden_entry;
      take_descriptions(step, *state);
      note_access(step, *state);
      execute(step, *state);
      const bool jumps = step.flow == image::Flow::jump || step.flow == image::Flow::conditional_jump;
      const bool stays_inside = step.target && *step.target >= start_ && *step.target <= steps_.back().address;
      if (step.flow == image::Flow::call || (jumps && (stays_inside || !step.target)))
        hidden_entry = state->frame_alone();
      if (jumps && stays_inside) {
        const auto [known, is_new] = arrivals_.try_emplace(*step.target, *state);
        const TrackedState before = known->second;
        known->second.meet(*state);
        has_changed |= *step.target <= step.address && (is_new || known->second != before);
      }
      if (step.flow == image::Flow::jump || step.flow == image::Flow::back) state.reset();
    }
    return has_changed;
  }

  static void take_descriptions(const Step& step, TrackedState& state) {
    for (const auto& [number, pointer] : step.described) {
      Pointer& held = state.registers[number];
      const bool knows_more = held.type && held.type->is_record() && held.type->size() >= pointer.type->size() &&
                              held.offset >= 0 && static_cast<uint64_t>(held.offset) < held.type->size();
      const bool holds_frame = held.is_in_frame && (number == x86::rsp || number == x86::rbp);
      if (!holds_frame && !knows_more) held = pointer;
    }
  }

  // The variable that lies there. Of two that share a place, the later is in the inner scope.
  Pointer variable_at(const Step& step, const TrackedState& state, int base, int64_t offset) const {
    const Pointer wanted = state.registers[base].moved(offset);
    for (const ObjectPlace& place : places_ | std::views::reverse) {
      if (!place.range.contains(LinkAddress{step.address})) continue;
      const Pointer from =
          place.base == ObjectPlace::call_frame ? Pointer{.is_in_frame = true} : state.registers[place.base];
      if (place.base != base && !(from.is_in_frame && wanted.is_in_frame)) continue;
      const uint64_t inside =
          static_cast<uint64_t>(place.base == base ? offset : wanted.offset - from.offset) - place.offset;
      if (inside < place.type->size()) return Pointer::into(place.type, inside);
    }
    return {};
  }

  // A place in the frame stays one, unless `names_variables` is set or it has an index.
  Pointer address_of(const Step& step, const TrackedState& state, X86Operand memory, bool names_variables) const {
    const bool has_index = memory.index != x86::none;
    if (memory.base != x86::none && has_index && memory.scale == 1 && !state.registers[memory.base].is_known())
      std::swap(memory.base, memory.index);
    Pointer found = memory.base == x86::none ? Pointer() : state.registers[memory.base];
    if (found.type && has_index) {
      // Unoptimized code reaches a member that is an array by adding its place to the index.
      const Pointer plain = found.indexed().moved(memory.number), &index = state.registers[memory.index];
      const Pointer further = plain.moved(index.is_known() ? 0 : index.offset * memory.scale);
      return further.type && found.type->has_array_at(further.offset) ? further : plain;
    }
    if (found.type) return found.moved(memory.number);
    if (memory.base == x86::none) {
      const auto [type, offset] = variables_.global_at(memory.number);
      found = Pointer::into(type, offset);
    } else {
      const Pointer variable =
          names_variables || has_index ? variable_at(step, state, memory.base, memory.number) : Pointer();
      found = variable.type ? variable : found.moved(memory.number);
    }
    return has_index ? found.indexed() : found;
  }

  void note_access(const Step& step, const TrackedState& state) {
    using enum DataAccess::Kind;
    constexpr int64_t canary_offset = 0x28;
    if (step.is_padding() || step.is("lea")) return;
    DataAccess access;
    if (step.is("push") || step.is("pop") || step.is("leave") || step.flow == image::Flow::call ||
        step.flow == image::Flow::back)
      access.kind = stack_operation;
    for (const X86Operand& operand : step.operands) {
      if (operand.kind == OperandKind::thread_memory && operand.number == canary_offset) access = {stack_canary};
      if (operand.kind != OperandKind::memory) continue;
      const Pointer place = address_of(step, state, operand, true);
      const auto offset = static_cast<uint64_t>(place.offset);
      const bool is_inside = place.type && (offset < place.type->size() || !place.type->field_at(offset).empty());
      access =
          is_inside ? DataAccess{typed, place.type, offset} : DataAccess{place.is_in_frame ? stack_operation : unknown};
    }
    if (access.kind != unknown) accesses_[step.address - start_] = access;
  }

  Pointer value_of(const Step& step, const TrackedState& state, const X86Operand& operand) const {
    if (operand.kind == OperandKind::whole_register) return state.registers[operand.base];
    if (operand.kind != OperandKind::memory) return {};
    const Pointer place = address_of(step, state, operand, true);
    if (const Type* pointee = place.type && place.offset >= 0 ? place.type->pointee_at(place.offset) : nullptr)
      return {pointee};
    const auto spill = place.is_in_frame ? state.spills.find(place.offset) : state.spills.end();
    return spill == state.spills.end() ? Pointer() : spill->second;
  }

  // What the instruction leaves in its last operand.
  Pointer result_of(const Step& step, const TrackedState& state) const {
    if (step.operands.size() != 2) return {};
    const X86Operand &source = step.operands[0], &destination = step.operands[1];
    if (step.is("lea") && source.base != x86::none && source.index == x86::none &&
        !state.registers[source.base].is_known())
      return {.offset = static_cast<int32_t>(source.number)};
    if (step.is("lea")) return address_of(step, state, source, false);
    const Pointer given = value_of(step, state, source);
    if (step.is("mov")) return given;
    const Pointer held = value_of(step, state, destination);
    if (step.mnemonic.starts_with("cmov")) return Pointer::either(held, given);
    if (!step.is("add") && !step.is("sub")) return {};
    if (source.kind == OperandKind::number && source.number > INT32_MIN) {
      if (!held.is_known() && source.number < INT32_MAX) return {.offset = step.is("add") ? source.number : 0};
      const bool is_stride =
          held.type && source.number % std::max<int64_t>(static_cast<int32_t>(held.type->size()), 1) == 0;
      return is_stride ? held.indexed() : held.moved(step.is("add") ? source.number : -source.number);
    }
    // A pointer and an index.
    return step.is("add") && held.is_known() != given.is_known() ? (held.is_known() ? held : given).indexed()
                                                                 : Pointer();
  }

  void execute(const Step& step, TrackedState& state) const {
    using namespace x86;
    constexpr size_t most_spills = 32;
    const std::string_view name = step.mnemonic;
    const auto starts_as = [&](std::initializer_list<std::string_view> starts) {
      return std::ranges::any_of(starts, [&](std::string_view start) { return name.starts_with(start); });
    };
    if (step.flow == image::Flow::call || name == "syscall")
      return state.forget({rax, rdx, rcx, rsi, rdi, 8, 9, 10, 11});
    if (step.is("leave")) state.registers[rsp] = std::exchange(state.registers[rbp], {}).moved(8);
    if (step.is("push") || step.is("pop")) state.registers[rsp] = state.registers[rsp].moved(step.is("pop") ? 8 : -8);
    const bool is_wide_arithmetic = step.operands.size() == 1 && starts_as({"mul", "imul", "div", "idiv"});
    if (is_wide_arithmetic || starts_as({"cqto", "cltd", "rdtsc", "xgetbv"})) return state.forget({rax, rdx});
    if (starts_as({"cltq", "cwtl", "cmpxchg"})) state.forget({rax});
    if (name == "cpuid") state.forget({rax, rbx, rcx, rdx});
    if (starts_as({"stos", "scas", "lods"}) ||
        std::ranges::count(step.operands, OperandKind::memory, &X86Operand::kind) == 2)
      return state.forget({rax, rcx, rsi, rdi});
    const bool only_reads = starts_as({"test", "push", "prefetch"}) || (starts_as({"cmp"}) && !starts_as({"cmpxchg"}));
    if (step.operands.empty() || only_reads || step.is_padding() || step.flow != image::Flow::next) return;

    const Pointer result = result_of(step, state);
    if (starts_as({"xchg", "xadd"}) && step.operands[0].kind != OperandKind::memory && step.operands[0].base != none)
      state.forget({step.operands[0].base});
    const X86Operand& destination = step.operands.back();
    if (destination.kind == OperandKind::whole_register) state.registers[destination.base] = result;
    if (destination.kind == OperandKind::part_of_register) state.forget({destination.base});
    const Pointer place =
        destination.kind == OperandKind::memory ? address_of(step, state, destination, false) : Pointer();
    if (!place.is_in_frame) return;
    state.spills.erase(place.offset);
    if (result.is_known() && state.spills.size() < most_spills) state.spills[place.offset] = result;
  }

  VariablePlaces& variables_;
  std::vector<ObjectPlace> places_;  // Of the variables that are in memory.
  uint64_t start_;
  std::vector<Step> steps_;
  std::map<uint64_t, TrackedState> arrivals_;  // By address: what all jumps to it agree on.
  std::map<uint64_t, DataAccess> accesses_;
};

}  // namespace

std::map<uint64_t, DataAccess> track_types(const image::Code& code, Dwarf_Die function, VariablePlaces& variables,
                                           image::Disassembler& disassembler) {
  return TypeTracker(code, function, variables, disassembler).run();
}

}  // namespace sonde::profile
