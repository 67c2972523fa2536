#include "analysis/stack_measure.h"

#include <algorithm>
#include <optional>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::analysis {
namespace {

// "cpu_core/cycles/P" gives "cycles:P".
std::string without_core_kind(std::string_view name) {
  if (!name.starts_with("cpu_") || std::ranges::count(name, '/') != 2) return std::string(name);
  take_until(name, '/');
  const std::string_view event = take_until(name, '/');
  return name.empty() ? std::string(event) : fmt::format("{}:{}", event, name);
}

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
  StackMeasure wall{"wall time", true};
  std::ranges::transform(events, std::back_inserter(wall.rates), &StackEvent::wall);
  return wall;
}

bool has_both_sides(const StackMeasure& measure, std::span<const StackEvent> events) {
  bool sides[2] = {false, false};
  for (size_t i = 0; i < events.size(); ++i) sides[events[i].is_baseline] |= measure.rates[i].is_used();
  return sides[0] && sides[1];
}

// The measure that an event of the baseline is to be compared in. Modifiers and the choice of timer make no difference.
auto find_counterpart(std::vector<StackMeasure>& measures, const StackEvent& event, const std::string& name) {
  const auto is_timer = [](std::string_view known) { return known == "cpu-clock" || known == "task-clock"; };
  const auto exact = std::ranges::find(measures, name, &StackMeasure::name);
  if (exact != measures.end() || !event.is_baseline) return exact;
  return std::ranges::find_if(measures, [&](const StackMeasure& measure) {
    const std::string_view known = bare_event_name(measure.name), own = bare_event_name(name);
    const bool is_taken = std::ranges::count_if(measure.rates, &StackRate::is_used) > 1;
    return !is_taken && (known == own || (is_timer(known) && is_timer(own)));
  });
}

}  // namespace

bool has_common_measure(std::span<const StackEvent> events) {
  return has_both_sides(list_measures(events).front(), events);
}

std::vector<StackMeasure> list_measures(std::span<const StackEvent> events) {
  std::vector<StackMeasure> measures;
  if (auto wall = wall_measure(events)) measures.push_back(*std::move(wall));
  for (size_t i = 0; i < events.size(); ++i) {
    if (events[i].samples == 0) continue;
    const std::string name = without_core_kind(events[i].name);
    // The same event, given twice, counts twice; only kinds of CPU and profiles add to each other.
    auto measure = find_counterpart(measures, events[i], name);
    const bool is_new = measure == measures.end();
    if (is_new || (name == events[i].name && !events[i].is_baseline)) {
      measure = measures.insert(measures.end(), {is_new ? name : fmt::format("{} #{}", name, i + 1), events[i].is_time,
                                                 std::vector<StackRate>(events.size())});
    }
    measure->rates[i].per_period = events[i].scale;
  }
  const auto is_lopsided = [&](const StackMeasure& measure) { return !has_both_sides(measure, events); };
  if (!std::ranges::all_of(measures, is_lopsided)) std::erase_if(measures, is_lopsided);
  if (measures.empty()) measures.push_back({"samples", false, std::vector<StackRate>(events.size())});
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
  measure.is_time = false;
  return measure;
}

}  // namespace sonde::analysis
