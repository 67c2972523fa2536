#include "features/diff/event_pairing.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include "base/text.h"
#include "perfdata/wait_sample.h"

namespace sonde::features {
namespace {

// One recording's event, on all its kinds of CPU.
struct RecordedEvent {
  std::string name;
  const perfdata::Event* event = nullptr;
  profile::SampledModes modes;
  std::map<std::string_view, const profile::Table*> tables;  // By kind of CPU.
  bool is_paired = false;

  bool is_of_kinds() const { return !tables.begin()->first.empty(); }
  bool covers(std::string_view kind) const { return kind.empty() || !is_of_kinds() || tables.contains(kind); }
  bool has_samples() const {
    return std::ranges::any_of(tables, [](const auto& entry) { return entry.second->samples > 0; });
  }
};

// A tracepoint's number, like a PMU's, changes from boot to boot, so those go by name alone.
std::vector<std::string> identities_of(const RecordedEvent& recorded) {
  namespace type = perfdata::event_type;
  const perfdata::Attr& attr = recorded.event->attr;
  if (counts_time(*recorded.event)) return {perfdata::is_wait_event(*recorded.event) ? "waiting" : "running"};
  std::vector<std::string> identities{"name " + profile::counter_name(recorded.name)};
  if (perfdata::heap_view_of(*recorded.event)) return identities;
  if (attr.type == type::raw) {
    identities.push_back(fmt::format("raw {} {} {}", attr.config, attr.config1, attr.config2));
  } else if (attr.type < type::raw && attr.type != type::tracepoint) {
    identities.push_back(fmt::format("generic {} {}", attr.type, static_cast<uint32_t>(attr.config)));
  }
  return identities;
}

class RecordedEvents {
 public:
  explicit RecordedEvents(const ComparedProfile& side) {
    const std::vector<perfdata::Event>& described = side.metadata->events.all();
    const std::vector<profile::WholeEvent> whole = profile::join_core_kinds(described);
    std::vector<size_t> places(described.size());
    for (const profile::Table& table : side.profile.tables) {
      const uint32_t index = table.events.front();
      const perfdata::Event& event = described[index];
      if (event.attr.is_dummy()) continue;
      if (perfdata::is_wait_event(event) && !event.attr.exclude_kernel) sampled_switches += table.samples;
      if (whole[index].first == index || all.empty()) {
        places[index] = all.size();
        const profile::SampledModes modes = profile::SampledModes::of(event);
        all.push_back({modes.marked(whole[index].name), &event, modes});
      }
      all[places[whole[index].first]].tables.emplace(profile::core_kind_of(event.name), &table);
    }
    for (size_t place = 0; place < all.size(); ++place) {
      for (std::string& identity : identities_of(all[place])) by_identity_[std::move(identity)].push_back(place);
    }
  }

  // The one that has most in common with it.
  RecordedEvent* counterpart_of(const RecordedEvent& wanted) {
    constexpr size_t max_candidates = 64;
    RecordedEvent* best = nullptr;
    const auto likeness = [&](const RecordedEvent& event) {
      return std::tuple(event.modes == wanted.modes, event.name == wanted.name, (event.modes & wanted.modes).user,
                        !event.is_paired);
    };
    for (const std::string& identity : identities_of(wanted)) {
      const std::span<const size_t> places = by_identity_[identity];
      for (const size_t place : places.first(std::min(places.size(), max_candidates))) {
        RecordedEvent& event = all[place];
        const bool overlaps =
            !(event.modes & wanted.modes).empty() &&
            std::ranges::any_of(wanted.tables, [&](const auto& own) { return event.covers(own.first); });
        if (overlaps && (!best || likeness(event) > likeness(*best))) best = &event;
      }
    }
    return best;
  }

  std::vector<RecordedEvent> all;
  uint64_t sampled_switches = 0;

 private:
  absl::flat_hash_map<std::string, std::vector<size_t>> by_identity_;
};

// --off-cpu copies stacks at each switch and wake-up, in the kernel and on the program's time.
bool is_burdened_by_switches(const RecordedEvent& recorded, uint64_t switches) {
  constexpr double switch_cost_ns = 10'000, noticeable_share = 0.01;
  const perfdata::Attr& attr = recorded.event->attr;
  double running_ns = 0;
  for (const auto& [kind, table] : recorded.tables) {
    if (counts_time(*recorded.event)) {
      running_ns += static_cast<double>(table->totals.front().period);
    } else if (attr.freq && attr.sample_period != 0 && attr.type != perfdata::event_type::software) {
      running_ns += 1e9 * static_cast<double>(table->samples) / static_cast<double>(attr.sample_period);
    }
  }
  return running_ns > 0 && static_cast<double>(switches) * switch_cost_ns > noticeable_share * running_ns;
}

// Empty if they have nothing in common.
std::optional<PairedEvent> pair_up(std::span<RecordedEvent* const> events, std::span<const RecordedEvents> sides) {
  const RecordedEvent& baseline = *events.front();
  PairedEvent paired{.name = baseline.name, .event = baseline.event};
  const auto remark = [&](std::string_view text) {
    paired.remarks.push_back(fmt::format("{}: {}", printable(baseline.name), text));
  };
  profile::SampledModes common;
  bool is_burdened = false, leaves_out_kinds = false;
  for (size_t side = 0; side < events.size(); ++side) {
    common = common & events[side]->modes;
    is_burdened |= is_burdened_by_switches(*events[side], sides[side].sampled_switches);
    std::vector<const profile::Table*>& tables = paired.tables.emplace_back();
    for (const auto& entry : events[side]->tables) {
      if (std::ranges::all_of(events, [&](const RecordedEvent* other) { return other->covers(entry.first); }))
        tables.push_back(entry.second);
    }
    if (tables.empty() || common.empty()) return std::nullopt;
    leaves_out_kinds |= tables.size() < events[side]->tables.size();
  }
  if (leaves_out_kinds) remark("only the core types that every recording measured are compared");

  if (perfdata::is_wait_event(*baseline.event)) {
    paired.has_like_stacks = std::ranges::all_of(events, [&](const RecordedEvent* other) {
      return other->event->attr.exclude_kernel == baseline.event->attr.exclude_kernel;
    });
    if (!paired.has_like_stacks)
      remark("only the totals can be compared, as not every recording has each wait's stack");
  } else if (std::ranges::any_of(events, [&](const RecordedEvent* other) { return other->modes != common; })) {
    paired.only = common;
    remark(
        fmt::format("only {} code is compared, as not every recording has the rest", common.user ? "user" : "kernel"));
  } else if (common.user && common.kernel && is_burdened &&
             std::ranges::count(sides, 0, &RecordedEvents::sampled_switches) > 0) {
    paired.only = profile::SampledModes{.kernel = false};
    remark("only user code is compared, as --off-cpu adds to the kernel's time and not every recording has it");
  }
  if (paired.only) paired.name = paired.only->marked(paired.name);
  return paired;
}

}  // namespace

bool counts_time(const perfdata::Event& event) {
  return perfdata::is_wait_event(event) || (event.attr.type == perfdata::event_type::software &&
                                            event.attr.config <= perfdata::software_event::task_clock);
}

EventPairing pair_events(std::span<const ComparedProfile> profiles) {
  std::vector<RecordedEvents> sides(profiles.begin(), profiles.end());
  EventPairing pairing;
  for (RecordedEvent& wanted : sides.front().all) {
    std::vector<RecordedEvent*> events{&wanted};
    for (RecordedEvents& side : std::span(sides).subspan(1)) events.push_back(side.counterpart_of(wanted));
    std::optional<PairedEvent> paired = std::ranges::count(events, nullptr) ? std::nullopt : pair_up(events, sides);
    if (!paired) continue;
    for (RecordedEvent* event : events) event->is_paired = true;
    if (std::ranges::any_of(events, &RecordedEvent::has_samples)) pairing.paired.push_back(*std::move(paired));
  }
  absl::flat_hash_set<std::string> named;
  for (const RecordedEvents& side : sides) {
    for (const RecordedEvent& event : side.all) {
      if (!event.is_paired && named.insert(event.name).second) pairing.unmatched.push_back(event.name);
    }
  }
  return pairing;
}

}  // namespace sonde::features
