#include "probe/program_sites.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "probe/code/exits.h"
#include "probe/code/indirect_jumps.h"
#include "probe/code/return_address.h"

namespace sonde::probe {
namespace {

using image::Flow;

// On arm64 any trap between such a load and its store makes the store fail, and the program try again for ever.
bool follows_exclusive_load(const Routine& routine, const PlacedInstruction& site) {
  constexpr ptrdiff_t longest_sequence = 32;
  for (const PlacedInstruction* each = &site; each != routine.instructions.data() && &site - each < longest_sequence;) {
    const std::string& name = (--each)->mnemonic;
    if (name.starts_with("ldx") || name.starts_with("ldax")) return true;
    if (name.starts_with("stx") || name.starts_with("stlx") || !each->goes_on()) break;
  }
  return false;
}

// Spills the arguments, calls runtime.morestack, and jumps back to the entry.
bool grows_stack(const Routine& routine, LinkAddress address) {
  constexpr int longest_block = 80;
  int calls = 0;
  const PlacedInstruction* each = routine.at(address);
  for (int count = 0; each && !each->is_jump() && each->goes_on() && count < longest_block; ++count) {
    calls += each->flow == Flow::call;
    each = routine.at(each->end());
  }
  return each && calls == 1 && each->flow == Flow::jump && each->target == raw(routine.range.start);
}

bool reads_result(const Request& request) {
  return std::ranges::any_of(request.arguments,
                             [](const Argument& each) { return each.root.find("$retval") != std::string::npos; });
}

std::optional<Error> obstacle_to_exits(const MachineCode& code, const Request& request, const Exits& exits) {
  const char* otherwise =
      code.is_go() ? "" : "; or give --uretprobe, if no exception or change of stacks can pass through the function";
  if (!exits.doubt.empty()) return Error{{}, exits.doubt, fmt::format("probe its last lines{}", otherwise)};
  if (exits.returns.empty() && exits.tail_calls.empty()) return Error{{}, "it never returns"};
  if (exits.tail_calls.empty() || !reads_result(request)) return std::nullopt;
  return Error{{},
               fmt::format("it ends by jumping to {}, so it has no result when it is left, and the kernel's return "
                           "probe could crash the program",
                           exits.first_callee),
               fmt::format("leave out $retval, or probe that function's return{}", otherwise)};
}

}  // namespace

Result<> check_site(MachineCode& code, const ProbePoint& place, LinkAddress address) {
  const std::string what = fmt::format("cannot probe '{}'", place.text);
  // Symbols and lines are where instructions start.
  const bool is_typed = place.offset > 0 || place.address;
  const bool may_be_unsafe = is_typed || (code.is_arm64() && place.selects_lines());
  // A function's exits, and the end of Go's stack check, are found in the instructions too.
  if (!may_be_unsafe && !place.is_return && !code.is_go()) return {};
  Target& target = code.target();
  if (const Result<> readable = code.check_readable(); !readable && !target.is_other_build())
    return fail(what, readable.error().summary(), readable.error().remedy);
  if (!may_be_unsafe || !code.check_readable()) return {};
  const Routine* routine = code.routine_at(address);
  if (!routine) {
    if (!is_typed || address == code.file().entry_point() || (code.is_arm64() && raw(address) % 4 == 0)) return {};
    return fail(what, "neither a symbol nor an unwind entry shows where the instructions there start",
                "install the file's debug package, or set DEBUGINFOD_URLS");
  }
  for (const PlacedInstruction& each : routine->instructions) {
    if (routine->is_code(each) && each.address < address && address < each.end()) {
      return fail(what, "that is in the middle of an instruction",
                  fmt::format("try {} or {}", target.describe(each.address), target.describe(each.end())));
    }
  }
  const PlacedInstruction* site = routine->at(address);
  if (is_typed && address != routine->range.start && (!site || !routine->is_code(*site)))
    return fail(what, "no path through the function leads there, so it may be data");
  if (site && code.is_arm64() && follows_exclusive_load(*routine, *site))
    return fail(what, "it is within an atomic operation, which would never succeed",
                "probe a place before or after it");
  return {};
}

LinkAddress after_stack_check(MachineCode& code, LinkAddress entry) {
  constexpr int longest_check = 12;
  const Routine* routine = code.is_go() ? code.routine_at(entry) : nullptr;
  if (!routine || routine->range.start != entry) return entry;
  LinkAddress after = entry;
  const PlacedInstruction* each = routine->at(entry);
  for (int count = 0; each && each->goes_on() && count < longest_check; ++count, each = routine->at(each->end())) {
    if (!each->is_jump()) continue;
    if (!grows_stack(*routine, LinkAddress{each->target.value_or(0)})) break;
    after = each->end();
  }
  return after;
}

void drop_go_wrappers(MachineCode& code, std::vector<Site>& sites) {
  if (!code.is_go()) return;
  // Assembly code calls a function by the name that ends so. One of the two is a stub for the other.
  const auto plain_name = [&](LinkAddress address) {
    const TargetSymbol* symbol = code.target().function_at(address);
    const std::string_view name = symbol && symbol->address == address ? symbol->name : "";
    return name.substr(0, name.rfind(".abi0"));
  };
  std::set<LinkAddress> entries;
  for (const Site& site : sites) entries.insert(site.address);
  std::erase_if(sites, [&](const Site& site) {
    const Routine* routine = site.is_entry && sites.size() > 1 ? code.routine_at(site.address) : nullptr;
    return routine && std::ranges::any_of(routine->instructions, [&](const PlacedInstruction& each) {
             const LinkAddress callee{each.target.value_or(0)};
             return callee != site.address && entries.contains(callee) &&
                    plain_name(callee) == plain_name(site.address);
           });
  });
}

Result<ReturnSites> find_return_sites(Workspace& workspace, MachineCode& code, const Request& request,
                                      std::vector<Site> entries) {
  const std::string what = fmt::format("cannot probe '{}'", request.place.text);
  for (const Site& entry : entries) {
    const Routine* routine = entry.is_entry ? nullptr : code.routine_at(entry.address);
    if (!entry.is_entry && (!routine || routine->range.start != entry.address))
      return fail(what, "no function starts there", "%return goes with a function's first instruction");
  }
  if (workspace.settings().uretprobe) {
    if (code.is_go()) return fail(what, "the kernel's return probe crashes Go programs", "leave out --uretprobe");
    return ReturnSites{std::move(entries), true};
  }

  std::vector<Exits> all;
  all.reserve(entries.size());
  for (const Site& entry : entries) all.push_back(find_exits(code, entry));
  // Only the kernel's probe sees the end of a tail call. But a signal's handler can still throw, so it is no default.
  const auto is_plain = [](const Exits& exits) { return exits.doubt.empty() && exits.tail_calls.empty(); };
  const auto is_safe = [&](const Site& entry) { return leaves_return_address_alone(code, entry.address); };
  if (!std::ranges::all_of(all, is_plain) &&
      (code.is_arm64() || !filters_return_probes(workspace.running().release())) &&
      std::ranges::all_of(entries, is_safe))
    return ReturnSites{std::move(entries), true};

  ReturnSites found;
  std::optional<Error> first_obstacle;
  const bool is_glob = NamePattern(request.place.function).is_glob();
  for (size_t index = 0; index < entries.size(); ++index) {
    Exits& exits = all[index];
    if (auto after = is_plain(exits) ? PlacesAfterCalls() : find_places_after_calls(code, entries[index].address);
        after.is_complete)
      exits = {.returns = std::move(after.places)};
    if (auto obstacle = obstacle_to_exits(code, request, exits)) {
      const bool returns = !exits.doubt.empty() || !exits.tail_calls.empty();
      obstacle->what = is_glob ? "leaving out " + entries[index].function : what;
      if (returns && !is_glob) return Failure(*obstacle);
      if (returns) workspace.notes().warn(*obstacle);
      if (!first_obstacle) first_obstacle = std::move(obstacle);
      continue;
    }
    for (const auto* addresses : {&exits.returns, &exits.tail_calls}) {
      for (const LinkAddress address : *addresses) {
        found.sites.emplace_back(entries[index]).address = address;
        found.sites.back().is_entry = false;
      }
    }
  }
  if (first_obstacle && found.sites.empty() && !is_glob) return Failure(*first_obstacle);
  return found;
}

bool is_exit(MachineCode& code, LinkAddress address) {
  const Routine* routine = code.routine_at(address);
  const PlacedInstruction* each = routine ? routine->at(address) : nullptr;
  if (!each || each->flow != Flow::jump) return each && each->flow == Flow::back;
  if (!each->target) return reach_of_indirect_jump(code, *routine, *each) == JumpReach::outside;
  return !routine->range.contains(LinkAddress{*each->target}) && !code.has_frame(LinkAddress{*each->target});
}

}  // namespace sonde::probe
