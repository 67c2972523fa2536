#include "probe/change.h"

#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "probe/registry.h"

namespace sonde::probe {
namespace {

using ProbesByName = std::map<std::string, kernel::DynamicEvent>;

Result<ProbesByName> probes_to_remove(const kernel::DynamicEvents& tracefs, const Change& change) {
  ProbesByName unwanted;
  for (const std::string& filter : change.removed) {
    for (const auto& found : SONDE_TRY(find_probes(tracefs, SONDE_TRY(parse_filter(filter)))))
      unwanted.emplace(found.full_name(), found);
  }
  if (unwanted.empty() && change.added.empty()) {
    return fail(fmt::format("cannot remove '{}'", fmt::join(change.removed, "', '")), "no probe has such a name",
                "`sonde probe -l` lists them");
  }
  return unwanted;
}

// One that is in use does not keep the others.
Result<> remove_probes(const kernel::DynamicEvents& tracefs, const ProbesByName& unwanted, bool dry_run, Output& out,
                       Notes& notes) {
  Result<> outcome;
  for (const auto& [name, event] : unwanted) {
    Result<> removed = dry_run ? Result<>() : tracefs.remove(event);
    if (removed) {
      if (notes.verbosity() >= 0) out.print("{} event: {}\n", dry_run ? "Would remove" : "Removed", printable(name));
      continue;
    }
    if (!outcome) notes.error(outcome.error());
    outcome = std::move(removed);
  }
  return outcome;
}

// Scripts pick the events' names out of these lines, as they do with perf's.
void announce_added(const std::vector<PlannedEvent>& events, bool dry_run, Output& out, Notes& notes) {
  if (notes.verbosity() < 0) return;
  const auto lines_of = [](const PlannedEvent& event) { return event.is_at_exits ? 1 : event.definitions.size(); };
  const bool several = events.size() > 1 || lines_of(events.front()) > 1;
  out.print("{} new event{}:\n", dry_run ? "Would add" : "Added", several ? "s" : "");
  for (const PlannedEvent& event : events) {
    for (const kernel::DynamicEvent& definition : std::span(event.definitions).first(lines_of(event)))
      out.print("  {:20} {}\n", definition.full_name(), printable(event.description));
  }
  if (!dry_run)
    out.print("\nTo record it:\n\n\tsonde record -e {} -a sleep 1\n\n", events.back().definitions.front().full_name());
}

}  // namespace

Result<> apply_change(kernel::Kernel& kernel, Change change, Output& out, Notes& notes) {
  for (const PlannedEvent& event : change.added) {
    if (event.obstacle) return Failure(*event.obstacle);
  }
  const auto tracefs = SONDE_TRY(kernel::DynamicEvents::open(kernel));
  const ProbesByName unwanted = SONDE_TRY(probes_to_remove(tracefs, change));
  auto staying = SONDE_TRY(find_probes(tracefs, SONDE_TRY(parse_filter("*"))));
  std::erase_if(staying, [&](const kernel::DynamicEvent& each) { return unwanted.contains(each.full_name()); });
  SONDE_TRY(settle_names(change.added, staying, change.force));

  SONDE_TRY(remove_probes(tracefs, unwanted, change.dry_run, out, notes));
  if (change.added.empty()) return {};
  if (!change.dry_run) SONDE_TRY(add_events(tracefs, change.added, notes));
  announce_added(change.added, change.dry_run, out, notes);
  return {};
}

}  // namespace sonde::probe
