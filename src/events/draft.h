// An event between its text and its place in a plan.
#pragma once
#include "events/catalog.h"
#include "events/plan.h"
#include "events/syntax.h"

namespace sonde::events {

// Terms that set, for one event, what options set for all.
struct Overrides {
  std::optional<uint64_t> period, frequency, branch_kinds;
  std::optional<bool> time, inherit, overwrite;
  std::optional<CallGraph::Mode> call_graph;
  std::optional<uint32_t> stack_bytes;
  std::optional<uint16_t> max_frames;
};

struct Draft : PlannedEvent {
  const Pmu* source = nullptr;  // Null for an event that needs nothing from sysfs.
  Overrides overrides;
  bool has_own_name = false;  // By a name= term.
  bool has_own_cpus = false;  // By cpu= terms.
  bool reads_group = false;   // :S.
  bool keeps_group = false;   // :X.
  bool is_expansion = false;  // One of several that its text stands for, so the others do if it has no CPU to run on.
};

// One draft for each PMU or tracepoint that the event stands for. `text` is the list that it was written in.
Result<std::vector<Draft>> resolve_event(Catalog& catalog, std::string_view text, const WrittenEvent& event);

// The terms that any event takes, then those of the draft's PMU. The user's replace an alias's, wherever they stand.
Result<> apply_terms(Catalog& catalog, std::string_view text, std::span<const Term> terms, Draft& draft);
Result<> apply_alias(Catalog& catalog, const Alias& alias, Draft& draft);

// The letters are those of modifier_letters.
Result<> apply_modifiers(std::string_view letters, Draft& draft);

// Splits a written group so that each part has one hardware PMU, and gives topdown events the leader that they need.
std::vector<Draft> arrange_group(Catalog& catalog, std::vector<Draft> members);
// The same service for topdown events that were written outside any group.
void group_loose_topdown_events(Catalog& catalog, std::vector<Draft>& drafts);
// Intel's `slots`, or one of the shares of it.
bool is_topdown_event(const Draft& draft);
// A share needs `slots` as its leader, and the latency of loads needs `mem-loads-aux`.
bool cannot_leave_leader(const PlannedEvent& member, const PlannedEvent& leader);

// All of a selection: resolved, grouped, filtered, in cgroups, and without the events that no target CPU has.
Result<std::vector<Draft>> draft_selection(Catalog& catalog, const Selection& selection, const Targets& targets);

}  // namespace sonde::events
