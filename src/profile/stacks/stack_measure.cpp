#include "profile/stacks/stack_measure.h"

#include <algorithm>
#include <optional>

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "profile/event_groups.h"

namespace sonde::profile {
namespace {

// "cycles:u", "cycles/period=9/u" and "cpu/cycles/u" all give "cycles". A tracepoint keeps its colon.
std::string_view bare_event_name(std::string_view name) {
  if (name.starts_with("cpu/")) name.remove_prefix(4);
  name = name.substr(0, name.find('/'));
  const size_t colon = name.rfind(':');
  const bool has_modifiers = colon != name.npos && name.find_first_not_of("ukhIGHpPSDWebRX", colon + 1) == name.npos;
  return has_modifiers ? name.substr(0, colon) : name;
}

std::optional<StackMeasure> wall_measure(std::span<const StackEvent> events) {
  const auto runs = [](const StackEvent& event) { return event.wall.is_used() && !event.is_waiting; };
  if (std::ranges::none_of(events, runs)) return std::nullopt;
  StackMeasure wall{"wall time", StackUnit::nanoseconds};
  std::ranges::transform(events, std::back_inserter(wall.rates), &StackEvent::wall);
  return wall;
}

bool has_both_sides(const StackMeasure& measure, std::span<const StackEvent> events) {
  bool sides[2] = {false, false};
  for (size_t i = 0; i < events.size(); ++i) sides[events[i].is_baseline] |= measure.rates[i].is_used();
  return sides[0] && sides[1];
}

// By event. Each side of a comparison has its own.
std::vector<WholeEvent> whole_stack_events(std::span<const StackEvent> events) {
  std::vector<WholeEvent> whole;
  for (const bool is_baseline : {false, true}) {
    std::vector<std::string> names;
    for (const StackEvent& event : events) names.push_back(event.is_baseline == is_baseline ? event.name : "");
    const std::vector<WholeEvent> joined = join_core_kinds(names);
    whole.resize(joined.size());
    for (size_t i = 0; i < events.size(); ++i) {
      if (events[i].is_baseline == is_baseline) whole[i] = {joined[i].first, without_core_kind(joined[i].name)};
    }
  }
  return whole;
}

// Precision and the choice of timer make no difference to what is counted.
std::string counted_by(std::string_view name) { return SampledModes::of_name(name).marked(counter_name(name)); }

// The baseline's events must come last.
void add_event_measures(std::span<const StackEvent> events, std::vector<StackMeasure>& measures) {
  const std::vector<WholeEvent> whole = whole_stack_events(events);
  std::vector<std::optional<size_t>> homes(events.size());  // Of each whole event.
  absl::flat_hash_map<std::string, std::vector<size_t>> unpaired;
  absl::flat_hash_set<std::string> names;
  for (size_t i = 0; i < events.size(); ++i) {
    if (events[i].samples == 0 && events[i].unit != StackUnit::bytes) continue;
    const std::string& name = whole[i].name;
    std::optional<size_t>& home = homes[whole[i].first];
    std::vector<size_t>& alike = unpaired[counted_by(name)];
    if (!home && events[i].is_baseline && !alike.empty()) {
      const auto same = std::ranges::find(alike, name, [&](size_t index) -> auto& { return measures[index].name; });
      const auto chosen = same == alike.end() ? alike.begin() : same;
      home = *chosen;
      alike.erase(chosen);
    } else if (!home) {
      // The same event, given twice, counts twice.
      home = measures.size();
      if (!events[i].is_baseline) alike.push_back(measures.size());
      measures.push_back({names.insert(name).second ? name : fmt::format("{} #{}", name, i + 1), events[i].unit,
                          std::vector<StackRate>(events.size())});
    }
    measures[*home].rates[i].per_period = events[i].scale;
  }
}

void keep_modes_of(StackProfile& profile, std::span<const StackEvent> others) {
  absl::flat_hash_map<std::string, std::vector<SampledModes>> sampled;
  for (const StackEvent& other : others) sampled[counter_name(other.name)].push_back(SampledModes::of_name(other.name));
  std::vector<SampledModes> kept(profile.events.size());
  for (size_t i = 0; i < kept.size(); ++i) {
    std::string& name = profile.events[i].name;
    const std::vector<SampledModes>& theirs = sampled[counter_name(name)];
    const SampledModes all;
    if (theirs.empty() || SampledModes::of_name(name) != all || std::ranges::count(theirs, all) > 0) continue;
    kept[i] = theirs.front();
    name = kept[i].marked(name);
  }
  std::erase_if(profile.counts, [&](const StackCount& count) {
    const bool is_kernel =
        count.node != 0 && profile.frames[profile.nodes[count.node].frame].kind == StackFrame::Kind::kernel;
    return !kept[count.event].has(is_kernel);
  });
}

}  // namespace

void keep_what_both_measured(StackProfile& before, StackProfile& after) {
  keep_modes_of(before, after.events);
  keep_modes_of(after, before.events);
}

bool has_common_measure(std::span<const StackEvent> events) {
  return has_both_sides(list_measures(events).front(), events);
}

std::vector<StackMeasure> list_measures(std::span<const StackEvent> events) {
  std::vector<StackMeasure> measures;
  if (auto wall = wall_measure(events)) measures.push_back(*std::move(wall));
  add_event_measures(events, measures);
  std::ranges::stable_partition(measures, [](const StackMeasure& measure) { return measure.unit == StackUnit::bytes; });
  const auto is_lopsided = [&](const StackMeasure& measure) { return !has_both_sides(measure, events); };
  if (!std::ranges::all_of(measures, is_lopsided)) std::erase_if(measures, is_lopsided);
  if (measures.empty()) measures.push_back({"samples", StackUnit::count, std::vector<StackRate>(events.size())});
  return measures;
}

Result<size_t> find_measure(std::span<const StackMeasure> measures, std::string_view name) {
  name = trim(name);
  if (name.empty()) return 0;
  std::vector<std::string> names;
  std::ranges::transform(measures, std::back_inserter(names), &StackMeasure::name);
  const std::string wanted = equals_ignoring_case(name, "wall") ? "wall time" : without_core_kind(name);
  for (const bool is_exact : {true, false}) {
    const auto found = std::ranges::find_if(names, [&](const std::string& known) {
      return equals_ignoring_case(is_exact ? known : bare_event_name(known), wanted);
    });
    if (found != names.end()) return found - names.begin();
  }
  return fail(fmt::format("there are no samples of '{}'", printable(name)), {},
              fmt::format("choose among: {}", fmt::join(names, ", ")));
}

bool samples_weigh_alike(const StackMeasure& measure, std::span<const StackEvent> events) {
  if (measure.unit == StackUnit::bytes) return false;
  std::optional<double> usual;
  for (uint32_t i = 0; i < events.size(); ++i) {
    if (!measure.rates[i].is_used() || events[i].samples == 0) continue;
    const double weight = measure.rates[i].of(1, events[i].period / events[i].samples);
    if (events[i].is_waiting || events[i].scale != 1 || !events[i].has_one_period || usual.value_or(weight) != weight)
      return false;
    usual = weight;
  }
  return true;
}

StackMeasure in_samples(StackMeasure measure) {
  for (StackRate& rate : measure.rates) rate = {0, rate.is_used() ? 1.0 : 0.0};
  measure.unit = StackUnit::count;
  return measure;
}

}  // namespace sonde::profile
