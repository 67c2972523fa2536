#include "base/json_writer.h"
#include "features/export/exporters.h"
#include "profile/event_groups.h"
#include "text/stack_text.h"

namespace sonde::features {
namespace {

JsonWriter& add_function_members(JsonWriter& json, const profile::StackFrame& frame) {
  return json.member("function", frame.name).member("dso", frame.binary.empty() ? "[unknown]" : frame.binary);
}

std::string frame_object(JsonWriter& json, const profile::StackFrame& frame) {
  add_function_members(json.begin_object(), frame);
  if (frame.is_inlined) json.member("inlined", true);
  if (frame.kind == profile::StackFrame::Kind::kernel) json.member("kind", "kernel");
  if (frame.kind == profile::StackFrame::Kind::generated) json.member("kind", "jit");
  return json.end_object().take();
}

}  // namespace

void write_json_lines(Output& out, const profile::StackProfile& profile,
                      std::span<const profile::StackMeasure> measures, const Labels& labels) {
  JsonWriter json;
  std::vector<std::string> events(profile.events.size()), threads;  // The members that many lines share.
  std::vector<std::string> names(events.size());
  std::ranges::transform(profile.events, names.begin(), &profile::StackEvent::name);
  const std::vector<profile::WholeEvent> whole = profile::join_core_kinds(names);
  for (size_t i = 0; i < events.size(); ++i) {
    if (std::ranges::none_of(measures, [i](const auto& measure) { return measure.rates[i].is_used(); })) continue;
    json.member("time", profile.origin.wall_time / 1'000'000'000).member("host", profile.origin.host);
    json.key("labels").begin_object();
    for (const auto& [key, value] : labels) json.member(key, value);
    json.end_object().member("event", whole[i].name).member("unit", profile::unit_name(profile.events[i].unit));
    if (whole[i].name != names[i]) json.member("pmu", profile::core_kind_of(names[i]));
    events[i] = json.take();
  }
  threads.reserve(profile.threads.size());
  for (const profile::StackThread& thread : profile.threads) {
    json.member("comm", thread.name).member("pid", thread.pid).member("tid", thread.tid).key("cmdline");
    threads.push_back((thread.command_line.empty() ? json.value(nullptr) : json.value(thread.command_line)).take());
  }
  text::StackText text(profile, ',', [&](const profile::StackFrame& frame) { return frame_object(json, frame); });
  for (const profile::StackCount& count : profile.counts) {
    if (out.failed()) return;
    if (events[count.event].empty()) continue;
    json.begin_object().verbatim(events[count.event]).verbatim(threads[count.thread]);
    json.member("samples", count.samples).member("period", count.period);
    add_function_members(json, profile.self_frame(count)).key("stack").begin_array().send(out, text.of(count.node));
    json.end_array().end_object().send_line(out);
  }
}

}  // namespace sonde::features
