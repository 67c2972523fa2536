#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/json_string.h"
#include "features/export/exporters.h"
#include "profile/event_groups.h"
#include "text/stack_text.h"

namespace sonde::features {
namespace {

std::string frame_object(const profile::StackFrame& frame) {
  using Kind = profile::StackFrame::Kind;
  return fmt::format(R"({{"function":{},"dso":{}{}{}}})", json_string(frame.name),
                     json_string(frame.binary.empty() ? "[unknown]" : frame.binary),
                     frame.is_inlined ? R"(,"inlined":true)" : "",
                     frame.kind == Kind::kernel      ? R"(,"kind":"kernel")"
                     : frame.kind == Kind::generated ? R"(,"kind":"jit")"
                                                     : "");
}

}  // namespace

void write_json_lines(Output& out, const profile::StackProfile& profile,
                      std::span<const profile::StackMeasure> measures, const Labels& labels) {
  std::vector<std::string> pairs, events(profile.events.size()), threads;
  pairs.reserve(labels.size());
  threads.reserve(profile.threads.size());
  for (const auto& [key, value] : labels) pairs.push_back(fmt::format("{}:{}", json_string(key), json_string(value)));
  std::vector<std::string> names(events.size());
  std::ranges::transform(profile.events, names.begin(), &profile::StackEvent::name);
  const std::vector<profile::WholeEvent> whole = profile::join_core_kinds(names);
  for (size_t i = 0; i < events.size(); ++i) {
    if (std::ranges::none_of(measures, [i](const auto& measure) { return measure.rates[i].is_used(); })) continue;
    events[i] =
        fmt::format(R"({{"time":{},"host":{},"labels":{{{}}},"event":{},"unit":"{}")",
                    profile.origin.wall_time / 1'000'000'000, json_string(profile.origin.host), fmt::join(pairs, ","),
                    json_string(whole[i].name), profile.events[i].is_time ? "nanoseconds" : "count");
    if (whole[i].name != names[i])
      events[i] += fmt::format(R"(,"pmu":{})", json_string(profile::core_kind_of(names[i])));
  }
  for (const profile::StackThread& thread : profile.threads) {
    threads.push_back(fmt::format(R"("comm":{},"pid":{},"tid":{},"cmdline":{})", json_string(thread.name), thread.pid,
                                  thread.tid, thread.command_line.empty() ? "null" : json_string(thread.command_line)));
  }
  text::StackText text(profile, ',', frame_object);
  for (const profile::StackCount& count : profile.counts) {
    if (out.failed()) return;
    if (events[count.event].empty()) continue;
    const profile::StackFrame& self = profile.self_frame(count);
    out.print(R"({},{},"samples":{},"period":{},"function":{},"dso":{},"stack":[)", events[count.event],
              threads[count.thread], count.samples, count.period, json_string(self.name),
              json_string(self.binary.empty() ? "[unknown]" : self.binary));
    out.write(text.of(count.node));
    out.line("]}");
  }
}

}  // namespace sonde::features
