#include "text/evlist_text.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "text/attr_text.h"
#include "tracepoints/formats.h"

namespace sonde::text {
namespace {

std::string tracepoint_fields_text(const perfdata::Attr& attr, const tracepoints::Formats& formats) {
  if (attr.type != perfdata::event_type::tracepoint) return "(not a tracepoint)";
  const tracepoints::Tracepoint* tracepoint = formats.find(attr.config);
  if (!tracepoint || tracepoint->fields.empty()) return "(no trace field)";
  std::vector<std::string> names;
  names.reserve(tracepoint->fields.size());
  for (const tracepoints::Field& field : tracepoint->fields) names.push_back(printable(field.name));
  return fmt::format("trace_fields: {}", fmt::join(names, ","));
}

void list_by_group(Output& out, const perfdata::Metadata& metadata) {
  const std::vector<perfdata::Event>& events = metadata.events.all();
  for (size_t index = 0; index < events.size();) {
    const auto group = std::ranges::find(metadata.groups, index, &perfdata::EventGroup::leader);
    const bool leads = group != metadata.groups.end() && group->size > 1;
    out.line(leads ? group_text(*group, events) : printable(events[index].name));
    index += leads ? group->size : 1;
  }
}

void list_with_details(Output& out, const perfdata::Metadata& metadata, const EvlistStyle& style, Notes& notes) {
  const std::vector<perfdata::PmuMapping> pmus = metadata.features.pmu_mappings();
  const tracepoints::Formats formats(
      style.trace_fields ? metadata.features.bytes(perfdata::Feature::tracing_data) : ByteSpan(), notes);
  for (const perfdata::Event& event : metadata.events.all()) {
    std::vector<std::string> details;
    if (style.attrs) {
      details.push_back(describe_attr(event, pmus));
    } else if (style.rates) {
      details.push_back(fmt::format("sample_{}={}", event.attr.freq ? "freq" : "period", event.attr.sample_period));
    }
    if (style.trace_fields) details.push_back(tracepoint_fields_text(event.attr, formats));
    out.print("{}{}{}\n", printable(event.name), details.empty() ? "" : ": ", fmt::join(details, ", "));
  }
}

// Scripts that read perf's list expect these lines, in these words.
void print_evlist_tips(Output& out, const perfdata::Metadata& metadata, const EvlistStyle& style) {
  const auto is_tracepoint = [](auto& event) { return event.attr.type == perfdata::event_type::tracepoint; };
  if (!style.trace_fields && std::ranges::any_of(metadata.events.all(), is_tracepoint)) {
    out.line("# Tip: use 'perf evlist --trace-fields' to show fields for tracepoint events");
  }
  if (!style.groups && std::ranges::any_of(metadata.groups, [](auto& group) { return group.size > 1; })) {
    out.line("# Tip: use 'perf evlist -g' to show group information");
  }
}

}  // namespace

void print_evlist(Output& out, const perfdata::Metadata& metadata, const EvlistStyle& style, Notes& notes) {
  style.groups ? list_by_group(out, metadata) : list_with_details(out, metadata, style, notes);
  print_evlist_tips(out, metadata, style);
}

std::string group_text(const perfdata::EventGroup& group, std::span<const perfdata::Event> events) {
  std::vector<std::string> names;
  for (size_t i = group.leader; i < events.size() && names.size() < group.size; ++i) {
    names.push_back(printable(events[i].name));
  }
  return fmt::format("{}{{{}}}", group.name == "{anon_group}" ? "" : printable(group.name), fmt::join(names, ","));
}

}  // namespace sonde::text
