#include "probe/call_probes.h"

#include <set>

#include <fmt/format.h>

#include "base/text.h"
#include "probe/code/exits.h"
#include "probe/code/return_address.h"
#include "probe/patterns.h"
#include "probe/program_sites.h"
#include "probe/sdt/markers.h"
#include "probe/sites.h"

namespace sonde::probe {
namespace {

using Role = CallProbe::Role;

bool is_emulated(const PlacedInstruction& each) {
  return each.target || each.mnemonic.starts_with("nop") ||
         (each.mnemonic.starts_with("push") && each.operands.starts_with('%'));
}

// It takes a nanosecond, so a call can as well be timed from after it.
bool is_trifling(const PlacedInstruction& each) {
  constexpr std::string_view quick[] = {"endbr", "mov", "sub",  "add", "lea", "xor", "pxor",
                                        "and",   "or",  "test", "cmp", "sh",  "sa"};
  const bool may_fault = each.operands.find('(') != std::string::npos && !each.mnemonic.starts_with("lea") &&
                         each.operands.find("(%rsp)") == std::string::npos &&
                         each.operands.find("(%rip)") == std::string::npos;
  return !may_fault &&
         std::ranges::any_of(quick, [&](std::string_view start) { return each.mnemonic.starts_with(start); });
}

struct EntrySite {
  LinkAddress address{};
  uint64_t frame_size = 0;
  bool is_stepped = true;
};

bool is_jumped_to(const Routine& routine, LinkAddress address) {
  return std::ranges::any_of(routine.instructions, [&](const PlacedInstruction& each) {
    return each.is_jump() && each.target == raw(address);
  });
}

// The first instruction that the kernel emulates, if every call passes it once.
EntrySite slide_entry(MachineCode& code, const Routine& routine, LinkAddress entry, bool needs_bare_stack) {
  constexpr int longest_slide = 16;
  const PlacedInstruction* each = code.is_arm64() ? nullptr : routine.at(entry);
  bool has_moved_stack = false;
  for (int count = 0; each && count < longest_slide && (count == 0 || !is_jumped_to(routine, each->address)); ++count) {
    const std::optional<uint64_t> frame = has_moved_stack ? code.frame_size(each->address) : 0;
    if (!frame || *frame > UINT16_MAX || (*frame != 0 && needs_bare_stack)) break;
    if (is_emulated(*each)) return {each->address, *frame, false};
    if (!is_trifling(*each)) break;
    has_moved_stack |= each->operands.ends_with("%rsp");
    each = routine.at(each->end());
  }
  return {entry};
}

// The routines that it reaches by direct jumps, or by calls too. It is among them only if it reaches itself.
std::set<const Routine*> routines_reached(MachineCode& code, const Routine& first, bool follows_calls) {
  constexpr size_t max_routines = 500;
  std::set<const Routine*> reached;
  for (std::vector<const Routine*> open{&first}; !open.empty() && reached.size() < max_routines;) {
    const Routine& routine = *open.back();
    open.pop_back();
    for (const PlacedInstruction& each : routine.instructions) {
      const bool leaves =
          each.is_jump() ? !routine.range.contains(LinkAddress{each.target.value_or(0)}) : follows_calls;
      const Routine* other =
          each.target && leaves && !code.import_of(each) ? code.routine_at(LinkAddress{*each.target}) : nullptr;
      if (other && reached.insert(other).second) open.push_back(other);
    }
  }
  return reached;
}

bool is_decoded(const Routine& routine) {
  return !routine.reaches_undecoded_bytes && !(routine.has_undecoded_bytes && routine.has_hidden_entries);
}

class CallPlanner {
 public:
  CallPlanner(Workspace& workspace, Target& target, bool is_alone)
      : workspace_(workspace), target_(target), is_alone_(is_alone) {}

  Result<TimedFunction> plan(const std::string& name, std::span<const Site> entries) {
    function_ = {.name = name};
    if (target_.kind() != TargetKind::program) {
      function_.key = by_kernel_stack;
      for (const Site& entry : entries) {
        for (const Role role : {Role::entry, Role::kernel_return_probe}) SONDE_TRY(add({role}, entry.address));
      }
      return function_;
    }
    MachineCode& code = workspace_.code_of(target_);
    SONDE_TRY(code.check_readable());
    if (!code.file().is_64_bit()) return fail(fmt::format("cannot time '{}'", name), "it is in a 32-bit program");
    function_.file = target_.name();
    function_.key = code.is_go() ? by_goroutine : by_stack;
    for (const Site& entry : entries) SONDE_TRY(add_copy(code, entry));
    if (std::ranges::all_of(function_.probes, [](const CallProbe& probe) { return probe.role == Role::entry; }))
      return fail(fmt::format("cannot time '{}'", name),
                  "it never returns, or only by way of a function in another file",
                  "time that function, or its caller");
    return function_;
  }

 private:
  Result<> add(const CallProbe& kind, LinkAddress address) {
    const auto is_alike = [&](const CallProbe& probe) {
      return probe.role == kind.role && probe.frame_size == kind.frame_size &&
             probe.loops_to_entry == kind.loops_to_entry;
    };
    auto probe = std::ranges::find_if(function_.probes, is_alike);
    if (probe == function_.probes.end()) probe = function_.probes.insert(probe, kind);
    std::string place = SONDE_TRY(target_.place_of(address));
    if (!std::ranges::count(probe->places, place)) probe->places.push_back(std::move(place));
    return {};
  }

  bool allows_return_probes(const MachineCode& code) const {
    return code.is_arm64() || !filters_return_probes(workspace_.running().release());
  }

  // The kernel keeps only 64 returns for a thread, so recursion rules its probe out too.
  bool suits_return_probe(MachineCode& code, const Routine& routine) const {
    if (!allows_return_probes(code) || is_jumped_to(routine, routine.range.start) ||
        !leaves_return_address_alone(code, routine.range.start))
      return false;
    const std::set<const Routine*> reached = routines_reached(code, routine, true);
    return is_alone_ ? !reached.contains(&routine) : reached.empty();
  }

  Result<> add_copy(MachineCode& code, const Site& entry) {
    const Routine* routine = code.routine_at(entry.address);
    if (!routine || routine->range.start != entry.address || !is_decoded(*routine))
      return fail(fmt::format("cannot time '{}'", function_.name), "not all of its code can be found and decoded",
                  "time its caller");
    const bool has_return_probe = suits_return_probe(code, *routine);
    const LinkAddress start = after_stack_check(code, entry.address);
    const EntrySite site = slide_entry(code, *routine, start, has_return_probe || code.is_go());
    function_.entry_is_stepped |= site.is_stepped;
    SONDE_TRY(add({Role::entry, static_cast<uint16_t>(site.frame_size), is_jumped_to(*routine, start)}, site.address));
    return has_return_probe ? add({Role::kernel_return_probe}, site.address) : add_exits(code, *routine, entry);
  }

  // A call that ends in a jump to another function is over when that returns. An end that belongs to some other call
  // matches no start, and so does no harm.
  Result<> add_exits(MachineCode& code, const Routine& routine, const Site& entry) {
    constexpr size_t max_returns = 64;
    Exits exits = find_exits(code, entry);
    const bool is_plain = exits.tail_calls.empty() && exits.doubt.empty();
    const PlacesAfterCalls after =
        is_plain || code.is_go() ? PlacesAfterCalls() : find_places_after_calls(code, entry.address);
    for (const LinkAddress place : after.places) SONDE_TRY(add({Role::after_return}, place));
    if (after.is_complete) return {};
    for (const Routine* other : is_plain ? std::set<const Routine*>() : routines_reached(code, routine, false)) {
      for (const PlacedInstruction& each : other->instructions) {
        if (each.flow == image::Flow::back && other->is_code(each) && is_decoded(*other) &&
            exits.returns.size() < max_returns)
          exits.returns.push_back(each.address);
      }
    }
    // Set at the jump, the kernel's probe lasts only through the library's function, whatever this one did before.
    for (const LinkAddress place : allows_return_probes(code) ? exits.tail_calls : std::vector<LinkAddress>()) {
      const Routine* part = code.routine_at(place);
      if (part && part->at(place) && jump_leaves_return_address_alone(code, *part->at(place)))
        SONDE_TRY(add({Role::kernel_return_probe}, place));
    }
    for (const LinkAddress place : exits.returns) SONDE_TRY(add({Role::on_return}, place));
    return {};
  }

  Workspace& workspace_;
  Target& target_;
  bool is_alone_;
  TimedFunction function_;
};

Result<std::vector<std::string>> places_of_marker(Target& target, std::span<const Marker> markers,
                                                  const std::string& pattern) {
  std::vector<std::string> places;
  for (const Marker& marker : markers) {
    if (!matches_glob(pattern, marker.provider + ":" + marker.name)) continue;
    places.push_back(SONDE_TRY(place_of_marker(target, marker)));
  }
  return places;
}

// "query__start" gives "query__done", and so on. So does "query".
std::vector<std::pair<std::string, std::string>> marker_pairs_like(const std::string& name) {
  constexpr std::string_view starts[] = {"start", "begin", "entry", "enter"},
                             ends[] = {"done", "end", "return", "exit", "finish", "stop"};
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const std::string_view start : starts) {
    const bool is_named = name.ends_with(start);
    for (const std::string& stem :
         is_named ? std::vector{name.substr(0, name.size() - start.size())} : std::vector{name + "__", name + "_"}) {
      for (const std::string_view end : ends) pairs.emplace_back(stem + std::string(start), stem + std::string(end));
    }
  }
  return pairs;
}

}  // namespace

Result<std::vector<TimedFunction>> plan_timed_functions(Workspace& workspace, const TargetName& name,
                                                        const ProbePoint& place, bool is_alone) {
  const std::string what = fmt::format("cannot time '{}'", place.text);
  if (place.selects_lines() || place.offset != 0 || place.is_return)
    return fail_usage(what, "it is a place within a function", "give the function's name alone");
  FoundSites found = SONDE_TRY(find_sites(workspace, name, place));
  Target& target = *found.target;
  if (target.is_other_build()) return fail(what, target.label() + " is not the build that runs here");
  if (target.kind() == TargetKind::program) drop_go_wrappers(workspace.code_of(target), found.sites);

  const bool is_glob = NamePattern(place.function).is_glob();
  std::map<std::string, std::vector<Site>> by_name;
  size_t inlined = 0;
  for (const Site& site : found.sites) {
    if (site.is_entry || place.address) by_name[site.function.empty() ? place.text : site.function].push_back(site);
    inlined += !site.is_entry && !place.address;
  }
  if (by_name.empty())
    return fail(what, "it is inlined wherever it is used, so it is never called",
                "time its caller, or build it with __attribute__((noinline))");
  if (inlined > 0)
    workspace.notes().warn(
        {fmt::format("'{}' is also inlined in {}, which are not timed", place.text, counted(inlined, "place"))});

  CallPlanner planner(workspace, target, is_alone && by_name.size() == 1);
  std::vector<TimedFunction> functions;
  for (const auto& [function, entries] : by_name) {
    Result<TimedFunction> planned = planner.plan(function, entries);
    if (!planned && !is_glob) return Failure(planned.error());
    planned ? void(functions.push_back(*std::move(planned))) : workspace.notes().warn(planned.error());
  }
  if (functions.empty()) return fail(what, "none of the functions that match can be timed");
  return functions;
}

Result<TimedFunction> plan_timed_markers(Workspace& workspace, const TargetName& name, const ProbePoint& start,
                                         const std::optional<ProbePoint>& end) {
  Target& target = *SONDE_TRY(workspace.open(name));
  const std::vector<Marker> markers = read_markers(*target.code());
  for (const auto& [first, last] :
       end ? std::vector{std::pair(start.marker, end->marker)} : marker_pairs_like(start.marker)) {
    const CallProbe entry{.places = SONDE_TRY(places_of_marker(target, markers, first))};
    const CallProbe exit{.role = Role::on_return, .places = SONDE_TRY(places_of_marker(target, markers, last))};
    if (!entry.places.empty() && !exit.places.empty())
      return TimedFunction{
          fmt::format("{}..{}", first.substr(first.starts_with("*:") ? 2 : 0), last.substr(last.find(':') + 1)),
          target.name(),
          by_thread,
          {entry, exit}};
  }
  return fail(fmt::format("cannot find a pair of markers for '{}'", start.text),
              markers.empty() ? target.label() + " has no SDT markers" : "",
              "name both, as in %provider:start..%provider:done; 'readelf -n FILE' lists them");
}

}  // namespace sonde::probe
