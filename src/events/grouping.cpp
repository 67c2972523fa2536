// The kernel's rules for groups: one hardware PMU in each, and `slots` as the leader of Intel's topdown events.
#include <algorithm>

#include "events/draft.h"

namespace sonde::events {
namespace {

constexpr uint64_t slots_config = 0x400, loads_config = 0x1cd, loads_aux_config = 0x8203;

bool needs_own_group(const Draft& draft) { return draft.is_core || draft.is_uncore; }

bool is_on_slots_pmu(const Draft& draft) {
  return draft.is_core && draft.source && draft.attr.type == draft.source->type() &&
         std::ranges::count(draft.source->alias_names(), "slots");
}

// Event 0 with a unit mask from 0x80 on is a share of the slots, which the CPU keeps in one register.
bool has_share_config(const PlannedEvent& event) { return (event.attr.config & 0xf8ff) == 0x8000; }
bool is_topdown_share(const Draft& draft) { return has_share_config(draft) && is_on_slots_pmu(draft); }
bool is_slots(const Draft& draft) { return draft.attr.config == slots_config && is_on_slots_pmu(draft); }

void lead_with_slots(Catalog& catalog, std::vector<Draft>& group) {
  const auto share = std::ranges::find_if(group, is_topdown_share);
  if (share == group.end()) return;
  if (const auto slots = std::ranges::find_if(group, is_slots); slots != group.end()) {
    std::rotate(group.begin(), slots, slots + 1);
    return;
  }
  Draft slots = *share;
  slots.attr.config = slots_config;
  slots.is_implied = true;
  slots.written_name = "slots";
  slots.name = catalog.is_hybrid() ? slots.pmu + "/slots/" : "slots";
  slots.unit.clear();
  slots.scale = 1;
  group.insert(group.begin(), std::move(slots));
}

void link_group(std::vector<Draft>& group) {
  for (Draft& draft : group) {
    draft.is_member = &draft != &group.front();
    // These describe the whole group, and the kernel wants them on the leader alone.
    group.front().attr.pinned |= draft.attr.pinned;
    group.front().attr.exclusive |= draft.attr.exclusive;
    if (draft.is_member) draft.attr.pinned = draft.attr.exclusive = 0;
  }
}

}  // namespace

bool is_topdown_event(const Draft& draft) { return is_slots(draft) || is_topdown_share(draft); }

bool cannot_leave_leader(const PlannedEvent& member, const PlannedEvent& leader) {
  if (!leader.is_core || member.attr.type != leader.attr.type) return false;
  return (leader.attr.config == slots_config && has_share_config(member)) ||
         (leader.attr.config == loads_aux_config && member.attr.config == loads_config);
}

std::vector<Draft> arrange_group(Catalog& catalog, std::vector<Draft> members) {
  std::vector<const Pmu*> pmus;
  for (const Draft& draft : members) {
    if (needs_own_group(draft) && !std::ranges::count(pmus, draft.source)) pmus.push_back(draft.source);
  }
  const bool splits = pmus.size() > 1 && std::ranges::none_of(members, &Draft::keeps_group);
  if (!splits) pmus.resize(1);

  std::vector<Draft> arranged;
  for (const Pmu* pmu : pmus) {
    // A software event counts only while its group does, so each core type's group needs a copy of it.
    const bool takes_software =
        !splits || pmu->is_core() || (pmu == pmus.front() && std::ranges::none_of(pmus, &Pmu::is_core));
    std::vector<Draft> group;
    for (const Draft& draft : members) {
      if (draft.tool != Tool::none) continue;
      const bool is_for_other_cpus = splits && pmu->is_core() && pmu->cpus() && draft.cpus &&
                                     std::ranges::find_first_of(*draft.cpus, *pmu->cpus()) == draft.cpus->end();
      if (needs_own_group(draft) ? !splits || draft.source == pmu : takes_software && !is_for_other_cpus) {
        group.push_back(draft);
      }
    }
    for (Draft& draft : group) {
      if (!pmu || needs_own_group(draft)) continue;
      if (!draft.cpus) draft.cpus = pmu->cpus();
      draft.is_expansion = splits;
    }
    lead_with_slots(catalog, group);
    link_group(group);
    arranged.insert(arranged.end(), group.begin(), group.end());
  }
  std::ranges::copy_if(members, std::back_inserter(arranged),
                       [](const Draft& draft) { return draft.tool != Tool::none; });
  return arranged;
}

void group_loose_topdown_events(Catalog& catalog, std::vector<Draft>& drafts) {
  const auto is_loose = [](const Draft& draft) { return !draft.is_member && draft.group_name.empty(); };
  if (std::ranges::none_of(drafts, [&](auto& draft) { return is_loose(draft) && is_topdown_share(draft); })) return;

  std::vector<Draft> group, others;
  size_t place = 0;
  for (Draft& draft : drafts) {
    const bool joins = is_loose(draft) && is_topdown_event(draft);
    if (joins && group.empty()) place = others.size();
    (joins ? group : others).push_back(std::move(draft));
  }
  group = arrange_group(catalog, std::move(group));
  group.front().group_name = "{anon_group}";
  others.insert(others.begin() + place, group.begin(), group.end());
  drafts = std::move(others);
}

}  // namespace sonde::events
