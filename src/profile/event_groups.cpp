#include "profile/event_groups.h"

#include <algorithm>

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "perfdata/heap_sample.h"
#include "perfdata/wait_sample.h"

namespace sonde::profile {
namespace {

// What follows the last colon or slash, if it is modifiers. A tracepoint's name also has a colon.
std::string_view modifiers_in(std::string_view name) {
  const size_t mark = name.find_last_of(":/");
  const bool has_them = mark != name.npos && name.find_first_not_of("ukhIGHpPSDWebRX", mark + 1) == name.npos;
  return has_them ? name.substr(mark + 1) : std::string_view();
}

bool is_sampling_term(std::string_view term) {
  constexpr std::string_view terms[] = {"period", "freq", "call-graph", "stack-size", "max-stack", "time"};
  return std::ranges::count(terms, take_until(term, '=')) > 0;
}

}  // namespace

std::string_view core_kind_of(std::string_view name) {
  const bool is_core = name.starts_with("cpu_") || name.starts_with("armv") || name.starts_with("apple_");
  return is_core && std::ranges::count(name, '/') == 2 ? name.substr(0, name.find('/')) : std::string_view();
}

std::string without_core_kind(std::string_view name) {
  if (core_kind_of(name).empty()) return std::string(name);
  take_until(name, '/');
  const std::string_view event = take_until(name, '/');
  if (name.starts_with(':')) name.remove_prefix(1);
  return name.empty() ? std::string(event) : fmt::format("{}:{}", event, name);
}

std::string counter_name(std::string_view name) {
  std::string text = without_core_kind(name);
  text.resize(text.size() - modifiers_in(text).size());
  if (text.ends_with(':')) text.pop_back();
  std::ranges::replace(text, '/', ',');
  std::vector<std::string_view> terms = split_list(text);
  if (terms.size() > 1 && terms.front() == "cpu") terms.erase(terms.begin());
  if (!terms.empty()) terms.erase(std::remove_if(terms.begin() + 1, terms.end(), is_sampling_term), terms.end());
  const std::string counter = fmt::to_string(fmt::join(terms, "/"));
  return counter == "task-clock" ? "cpu-clock" : counter;
}

std::vector<WholeEvent> join_core_kinds(std::span<const std::string> names) {
  // An event that was asked for twice counts twice, so the nth of one kind goes with the nth of another.
  absl::flat_hash_map<std::pair<std::string, std::string>, uint32_t> times_seen;
  absl::flat_hash_map<std::pair<std::string, uint32_t>, uint32_t> firsts;
  std::vector<WholeEvent> whole;
  whole.reserve(names.size());
  for (uint32_t event = 0; event < names.size(); ++event) {
    whole.push_back({event, names[event]});
    const std::string kind(core_kind_of(names[event]));
    if (kind.empty()) continue;
    // The kinds may differ in how precise they can be.
    const std::string counted = SampledModes::of_name(names[event]).marked(counter_name(names[event]));
    const uint32_t first = firsts.try_emplace({counted, times_seen[{kind, counted}]++}, event).first->second;
    if (first != event) whole[event] = whole[first] = {first, without_core_kind(names[first])};
  }
  return whole;
}

std::vector<WholeEvent> join_core_kinds(std::span<const perfdata::Event> events) {
  std::vector<std::string> names(events.size());
  std::ranges::transform(events, names.begin(), &perfdata::Event::name);
  return join_core_kinds(names);
}

SampledModes SampledModes::of(const perfdata::Event& event) {
  // A tracepoint is at one place, and fires there or not at all.
  if (perfdata::is_wait_event(event) || perfdata::heap_view_of(event) ||
      event.attr.type == perfdata::event_type::tracepoint)
    return {};
  return {!event.attr.exclude_user, !event.attr.exclude_kernel};
}

SampledModes SampledModes::of_name(std::string_view name) {
  const std::string_view modifiers = modifiers_in(name);
  const SampledModes named{modifiers.find('u') != modifiers.npos, modifiers.find('k') != modifiers.npos};
  return named.empty() ? SampledModes() : named;
}

std::string SampledModes::marked(std::string_view name) const {
  const std::string_view modifiers = modifiers_in(name);
  if (user == kernel || modifiers.find_first_of("uk") != modifiers.npos) return std::string(name);
  return fmt::format("{}{}{}", name, modifiers.empty() && !name.ends_with('/') ? ":" : "", user ? 'u' : 'k');
}

}  // namespace sonde::profile
