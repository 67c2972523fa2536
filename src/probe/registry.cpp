#include "probe/registry.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <set>

#include <fmt/format.h>

#include "base/text.h"
#include "probe/code/exits.h"
#include "probe/program_sites.h"
#include "probe/sites.h"

namespace sonde::probe {
namespace {

// Puts off Ctrl-C and the like, which would leave half of the probes behind.
class HeldSignals {
 public:
  HeldSignals() {
    sigset_t held;
    sigemptyset(&held);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) sigaddset(&held, signal);
    pthread_sigmask(SIG_BLOCK, &held, &before_);
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

// Several lines and functions can start at one address. The event's name may say which was meant.
std::string describe_site(Target& target, const Site& site, const kernel::DynamicEvent& probe, bool is_return) {
  const char* ending = is_return ? "%return" : "";
  if (!site.body || !site.body->scopes()[0].definition.file) {
    if (site.function.empty()) return {};
    return (site.is_entry ? site.function : target.describe(site.address)) + ending;
  }
  const std::vector<Scope>& scopes = site.body->scopes();
  const std::string name = site.function.empty() ? full_name_of(scopes[0].entry).qualified : site.function;
  std::string best = fmt::format("{}{}@{}", site.is_entry ? name : target.describe(site.address), ending,
                                 scopes[0].definition.file->shown);
  bool is_settled = site.is_entry;
  for (const LineStart& start : site.body->lines()) {
    const Scope& scope = scopes[start.function];
    if (start.address != site.address || is_return || !start.source.file || start.source.file != scope.definition.file)
      continue;
    const std::string function = start.function == 0 ? name : full_name_of(scope.entry).qualified;
    const int line = start.source.line - scope.definition.line;
    std::string text =
        fmt::format("{}{}@{}", function, line == 0 ? "" : fmt::format(":{}", line), start.source.file->shown);
    if (probe.name == default_event_name(function, {.function = function, .line = line})) return text;
    if (is_settled) continue;
    best = std::move(text);
    is_settled = origin_of(scope.entry).addr == origin_of(scopes[0].entry).addr;
  }
  return best;
}

// The kernel keeps only addresses, so what a probe stands for is read from the instructions there.
std::string describe_address(Workspace& workspace, Target& target, LinkAddress address,
                             const kernel::DynamicEvent& probe) {
  Site site = site_at(target, address);
  if (target.kind() != TargetKind::program || probe.is_return)
    return describe_site(target, site, probe, probe.is_return);
  MachineCode& code = workspace.code_of(target);
  const bool is_named_for_line = probe.name.find("_L") != std::string::npos;
  const bool is_return = (probe.name.find("__return") != std::string::npos || (!site.is_entry && !is_named_for_line)) &&
                         is_exit(code, address);
  // A function that ends in a tail call may be probed where its callers go on.
  const Routine* routine = code.routine_at(address);
  const PlacedInstruction* before = routine ? routine->around(address - 1) : nullptr;
  if (before && before->flow == image::Flow::call && before->target &&
      (probe.name.find("__return") != std::string::npos || !site.body ||
       !std::ranges::count(site.body->lines(), address, &LineStart::address))) {
    const Site callee = site_at(target, LinkAddress{*before->target});
    if (const Exits exits = callee.is_entry ? find_exits(code, callee) : Exits();
        !exits.tail_calls.empty() || !exits.doubt.empty())
      return describe_site(target, callee, probe, true);
  }
  if (const TargetSymbol* symbol = target.function_at(address);
      is_return || (symbol && !is_named_for_line && after_stack_check(code, symbol->address) == address))
    site.is_entry = true;
  return describe_site(target, site, probe, is_return);
}

}  // namespace

Result<> settle_names(std::vector<PlannedEvent>& events, std::span<const kernel::DynamicEvent> existing, bool force) {
  std::set<std::string> taken;
  std::map<std::string, int> last_numbers;
  for (const kernel::DynamicEvent& event : existing) taken.insert(event.full_name());
  for (PlannedEvent& event : events) {
    kernel::DynamicEvent named = event.definitions.front();
    if (taken.contains(named.full_name()) && !force && !event.may_rename) {
      return fail(
          "cannot add " + named.full_name(), "an event of that name already exists",
          fmt::format(
              "remove it with `sonde probe -d {}`, give the new one a name with NAME=, or have it numbered with -f",
              named.full_name()));
    }
    const std::string stem = named.name.substr(0, longest_event_name - 5);
    for (int& number = last_numbers[named.group + ":" + stem]; !taken.insert(named.full_name()).second;)
      named.name = fmt::format("{}_{}", stem, ++number);
    for (kernel::DynamicEvent& definition : event.definitions) definition.name = named.name;
  }
  return {};
}

Result<> add_events(const kernel::DynamicEvents& tracefs, std::span<const PlannedEvent> events, Notes& notes) {
  const HeldSignals held;
  std::vector<const kernel::DynamicEvent*> added;
  for (const PlannedEvent& event : events) {
    for (const kernel::DynamicEvent& definition : event.definitions) {
      notes.detail("adding " + definition.definition());
      Result<> result = tracefs.add(definition);
      if (result) {
        if (&definition == &event.definitions.front()) added.push_back(&definition);
        continue;
      }
      for (const kernel::DynamicEvent* earlier : added) {
        if (const auto removed = tracefs.remove(*earlier); !removed) notes.error(removed.error());
      }
      result.error().what += " " + event.description;
      return result;
    }
  }
  return {};
}

Result<std::vector<kernel::DynamicEvent>> find_probes(const kernel::DynamicEvents& tracefs, const Filter& filter) {
  std::vector<kernel::DynamicEvent> probes;
  for (const kernel::DynamicKind kind : {kernel::DynamicKind::kprobe, kernel::DynamicKind::uprobe}) {
    const auto first = static_cast<ptrdiff_t>(probes.size());
    for (kernel::DynamicEvent& probe : SONDE_TRY(tracefs.list(kind))) {
      const auto is_named_by = [&](std::string_view glob) {
        return matches_glob(glob, glob.find(':') == std::string_view::npos ? probe.name : probe.full_name());
      };
      if (filter(is_named_by)) probes.push_back(std::move(probe));
    }
    std::ranges::stable_sort(probes.begin() + first, probes.end(), {}, &kernel::DynamicEvent::full_name);
  }
  return probes;
}

std::string describe_probe(Workspace& workspace, const kernel::DynamicEvent& probe) {
  const size_t colon = probe.place.rfind(':');
  TargetName name;
  if (colon != std::string::npos) {
    name = {probe.kind == kernel::DynamicKind::uprobe ? TargetKind::program : TargetKind::module,
            probe.place.substr(0, colon)};
  }
  std::string text;
  if (const auto target = workspace.open(name); target && !(*target)->is_other_build()) {
    if (const auto address = (*target)->address_of(probe.place))
      text = describe_address(workspace, **target, *address, probe);
  }
  if (text.empty()) text = probe.place.substr(colon + 1) + (probe.is_return ? "%return" : "");
  if (!name.name.empty()) text += " in " + name.name;
  if (!probe.arguments.empty()) text += " with";
  for (std::string_view argument : probe.arguments) text.append(" ").append(take_until(argument, '='));
  return printable(fmt::format("  {:20} (on {})", probe.full_name(), text));
}

}  // namespace sonde::probe
