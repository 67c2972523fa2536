#include "probe/code/exits.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "probe/code/indirect_jumps.h"
#include "probe/code/references.h"

namespace sonde::probe {
namespace {

using image::Flow;

class ExitSearch {
 public:
  explicit ExitSearch(MachineCode& code) : code_(code), target_(code.target()) {}

  Exits run(const Site& entry) {
    const Routine* first = code_.routine_at(entry.address);
    if (!first || first->range.start != entry.address) return {.doubt = "nothing says where its code ends"};
    adopt(first);
    // A jump table or an exception may be all that leads to a cold part.
    if (entry.body) {
      for (const AddressRange& range : entry.body->scopes()[0].ranges) adopt(code_.routine_at(range.start));
    } else if (const TargetSymbol* symbol = target_.function_at(entry.address)) {
      const TargetSymbol* cold = target_.symbol_named(std::string(symbol->name) + ".cold");
      if (cold && std::ranges::count(target_.symbols(), symbol->name, &TargetSymbol::name) <= 1 + symbol->is_global)
        adopt(code_.routine_at(cold->address));
    }
    // Whether a routine is the function's alone depends on which others are, so this goes on until none is added.
    for (size_t known = 0; known < routines_.size();) {
      known = routines_.size();
      for (size_t index = 0; index < known; ++index) adopt_parts(*routines_[index]);
    }
    for (const Routine* routine : routines_) collect(*routine);
    return std::move(exits_);
  }

 private:
  const Routine* own_routine_at(LinkAddress address) const {
    const auto found =
        std::ranges::find_if(routines_, [&](const Routine* own) { return own->range.contains(address); });
    return found == routines_.end() ? nullptr : *found;
  }

  void adopt(const Routine* routine) {
    constexpr size_t max_routines = 64;
    if (routine && routines_.size() < max_routines && !std::ranges::count(routines_, routine))
      routines_.push_back(routine);
  }

  bool is_code(const Routine& routine, const PlacedInstruction& instruction) const {
    return routine.is_code(instruction) || entered_midway_.contains(&routine);
  }

  bool is_within_own_jump(LinkAddress address) const {
    const Routine* routine = own_routine_at(address);
    const PlacedInstruction* instruction = routine ? routine->around(address) : nullptr;
    return instruction && instruction->is_jump();
  }

  bool is_own_part(const Routine& routine, LinkAddress entered) const {
    const TargetSymbol* symbol = target_.function_at(entered);
    // No function is entered with a frame already set up.
    if (code_.has_frame(entered) || (symbol && symbol->name.find(".cold") != std::string_view::npos)) return true;
    const auto is_shared = [&](LinkAddress address) {
      return may_be_pointed_at(code_, address) ||
             is_named_by_others(code_, address, [&](LinkAddress at) { return is_within_own_jump(at); });
    };
    return !is_shared(entered) && (entered == routine.range.start || !is_shared(routine.range.start));
  }

  void adopt_parts(const Routine& routine) {
    std::set<LinkAddress> tried;
    for (const PlacedInstruction& jump : routine.instructions) {
      if (!jump.is_jump() || !jump.target || !is_code(routine, jump)) continue;
      const LinkAddress entered{*jump.target};
      if (routine.range.contains(entered) || !tried.insert(entered).second || code_.import_of(jump)) continue;
      const Routine* other = code_.routine_at(entered);
      if (other && !own_routine_at(entered) && is_own_part(*other, entered)) adopt(other);
      if (const PlacedInstruction* landing = other ? other->at(entered) : nullptr; landing && !landing->is_reached)
        entered_midway_.insert(other);
    }
  }

  void doubt(LinkAddress address, std::string_view what) {
    if (exits_.doubt.empty()) exits_.doubt = fmt::format("at {} {}", target_.describe(address), what);
  }

  void add_tail_call(const PlacedInstruction& last) {
    std::string callee(code_.import_of(last).value_or(""));
    if (const TargetSymbol* symbol = target_.function_at(LinkAddress{last.target.value_or(0)});
        symbol && callee.empty())
      callee = FunctionName::of_symbol(symbol->name).qualified;
    if (last.flow == Flow::conditional_jump)
      return doubt(last.address, "it ends in a call that is made only sometimes");
    // Against speculation, compilers can be told to return through this.
    if (callee == "__x86_return_thunk") return exits_.returns.push_back(last.address);
    if (exits_.tail_calls.empty()) exits_.first_callee = callee.empty() ? "another function" : callee;
    exits_.tail_calls.push_back(last.address);
  }

  void collect(const Routine& routine) {
    if (routine.reaches_undecoded_bytes || (routine.has_undecoded_bytes && routine.has_hidden_entries))
      doubt(routine.range.start, "not all of the code can be decoded");
    const PlacedInstruction* last = nullptr;
    for (const PlacedInstruction& each : routine.instructions) {
      if (!is_code(routine, each)) continue;
      if (!each.is_padding()) last = &each;
      if (each.flow == Flow::back) {
        exits_.returns.push_back(each.address);
      } else if (each.is_indirect_jump()) {
        const JumpReach reach = reach_of_indirect_jump(code_, routine, each);
        if (reach == JumpReach::outside) add_tail_call(each);
        if (reach == JumpReach::unknown) doubt(each.address, "it jumps to a place that cannot be told from its code");
      } else if (each.is_jump() && !own_routine_at(LinkAddress{each.target.value_or(0)})) {
        add_tail_call(each);
      }
    }
    // Assembly code can run on into the next function. A call that comes last is one that never returns.
    constexpr std::string_view system_calls[] = {"syscall", "svc", "int"};
    if (last && last->is_reached && last->goes_on() && last->flow != Flow::call &&
        !std::ranges::count(system_calls, last->mnemonic) && !own_routine_at(routine.range.end))
      doubt(last->address, "it runs on into other code");
  }

  MachineCode& code_;
  Target& target_;
  Exits exits_;
  std::vector<const Routine*> routines_;  // The function's own.
  std::set<const Routine*> entered_midway_;
};

}  // namespace

Exits find_exits(MachineCode& code, const Site& entry) { return ExitSearch(code).run(entry); }

PlacesAfterCalls find_places_after_calls(MachineCode& code, LinkAddress entry) {
  constexpr size_t max_calls = 32;
  std::vector<LinkAddress> places;
  const auto is_plain_call = [&](LinkAddress address) {
    const Routine* caller = code.routine_at(address);
    const PlacedInstruction* call = caller ? caller->around(address) : nullptr;
    if (!call || !caller->is_code(*call) || call->target != raw(entry)) return false;
    if (call->is_jump()) return caller->range.start == entry;
    // A `switch` could lead there too.
    const auto is_switch = [&](const PlacedInstruction& each) {
      return each.is_indirect_jump() && reach_of_indirect_jump(code, *caller, each) != JumpReach::outside;
    };
    if (places.size() == max_calls || !caller->at(call->end()) || std::ranges::any_of(caller->instructions, is_switch))
      return false;
    places.push_back(call->end());
    return true;
  };
  const auto is_reached_otherwise = [&](LinkAddress place) {
    return is_named_by_others(code, place, [&](LinkAddress address) {
      // Mostly these are bytes that only look like a jump.
      const Routine* routine = code.routine_at(address);
      const PlacedInstruction* each = routine ? routine->around(address) : nullptr;
      return each && each->target != raw(place) && each->datum != raw(place);
    });
  };
  bool is_complete = !may_be_pointed_at(code, entry);
  is_named_by_others(code, entry, [&](LinkAddress address) {
    is_complete &= is_plain_call(address);
    return places.size() < max_calls || is_complete;
  });
  is_complete &= std::erase_if(places, is_reached_otherwise) == 0;
  is_complete &= !places.empty();
  return {std::move(places), is_complete};
}

}  // namespace sonde::probe
