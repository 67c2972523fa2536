#include "resolve/event_switches.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/suggest.h"
#include "base/text.h"

namespace sonde::resolve {
namespace {

Result<uint32_t> find_switch_event(const std::string& name, std::string_view option,
                                   const perfdata::EventTable& events) {
  if (name.empty()) return UINT32_MAX;
  std::vector<std::string> names;
  for (const perfdata::Event& event : events.all()) {
    if (event.name == name) return static_cast<uint32_t>(names.size());
    names.push_back(printable(event.name));
  }
  return fail_usage(fmt::format("cannot use '{}' for {}", printable(name), option), "it is not among the events",
                    did_you_mean(name, names, fmt::format("they are {}", fmt::join(names, ", "))));
}

}  // namespace

Result<EventSwitches> EventSwitches::make(const SwitchOptions& options, const perfdata::EventTable& events) {
  EventSwitches switches;
  switches.on_event_ = SONDE_TRY(find_switch_event(options.on, "--switch-on", events));
  switches.off_event_ = SONDE_TRY(find_switch_event(options.off, "--switch-off", events));
  switches.keeps_events_ = options.keeps_events;
  switches.starts_on_ = options.on.empty();
  return switches;
}

Result<> EventSwitches::learn(const perfdata::Batch& batch, const perfdata::EventTable& events) {
  constexpr size_t window_bytes = 1 << 20;
  starts_on_ ^= flips_.size() % 2 != 0;
  flips_.clear();
  perfdata::WindowReader reader;
  bool is_on = starts_on_;
  for (const perfdata::Window& window : batch.ordered_windows(window_bytes)) {
    for (const perfdata::OrderedRecord& each : SONDE_TRY(reader.read(window, events))) {
      if (each.record.type() != perfdata::RecordType::sample || each.event >= events.size()) continue;
      if (each.event != (is_on ? off_event_ : on_event_)) continue;
      flips_.push_back(each.order);
      is_on = !is_on;
    }
  }
  return {};
}

void EventSwitches::filter(std::span<const perfdata::OrderedRecord> records,
                           std::vector<perfdata::OrderedRecord>& kept) const {
  kept.clear();
  std::ranges::copy_if(records, std::back_inserter(kept), [this](const perfdata::OrderedRecord& each) {
    if (each.record.type() != perfdata::RecordType::sample) return true;
    const auto next = std::ranges::lower_bound(flips_, each.order);
    if (next != flips_.end() && *next == each.order) return keeps_events_;
    return starts_on_ == ((next - flips_.begin()) % 2 == 0);
  });
}

}  // namespace sonde::resolve
