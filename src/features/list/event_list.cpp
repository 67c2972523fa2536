#include "features/list/event_list.h"

#include <map>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/json_writer.h"
#include "base/lines.h"
#include "base/text.h"

namespace sonde::features {
namespace {

using events::ListEntry;
using events::ListKind;

// In perf's words, which wrappers look for.
std::string_view list_kind_name(ListKind kind) {
  constexpr std::string_view names[] = {"Hardware event",   "Hardware cache event", "Software event",   "Tool event",
                                        "Kernel PMU event", "Vendor event",         "Tracepoint event", "Metric"};
  return names[static_cast<size_t>(kind)];
}

void print_entry_detail(Output& out, std::string_view text) {
  if (!text.empty()) out.print("       {}\n", printable(text));
}

void print_tracepoint_fields(Output& out, std::string_view format) {
  for (LineReader lines(format); auto line = lines.next();) {
    if (take_until(*line, ':') != "field") continue;
    const std::string_view declaration = take_until(*line, ';');
    if (declaration.find(" common_") == std::string_view::npos) print_entry_detail(out, declaration);
  }
}

std::map<std::string, std::set<std::string>> metrics_by_group(std::span<const ListEntry> entries) {
  std::map<std::string, std::set<std::string>> groups;
  for (const ListEntry& entry : entries) {
    for (const std::string& group : entry.groups) groups[group].insert(entry.name);
  }
  return groups;
}

}  // namespace

void print_event_list(Output& out, std::span<const ListEntry> entries, const EventListStyle& style) {
  for (size_t index = 0; index < entries.size(); ++index) {
    const ListEntry& entry = entries[index];
    if (index > 0 && entries[index - 1].kind != entry.kind) out.line();
    const std::string names =
        entry.other_name.empty() ? entry.name : fmt::format("{} OR {}", entry.name, entry.other_name);
    const bool names_pmu = !entry.pmu.empty() && (entry.kind == ListKind::vendor || entry.kind == ListKind::metric);
    out.print("  {:<50} [{}{}]\n", printable(names), list_kind_name(entry.kind),
              names_pmu ? ", " + printable(entry.pmu) : "");
    if (entry.kind == ListKind::tracepoint) {
      if (style.formats) print_tracepoint_fields(out, entry.description);
    } else if (style.descriptions) {
      print_entry_detail(out, entry.description);
    }
    if (style.encodings) print_entry_detail(out, entry.encoding);
  }
}

void print_metric_groups(Output& out, std::span<const ListEntry> entries) {
  for (const auto& [group, metrics] : metrics_by_group(entries)) {
    out.print("{}:\n", printable(group));
    for (const std::string& metric : metrics) out.print("  {}\n", printable(metric));
  }
}

void print_event_names(Output& out, std::span<const ListEntry> entries, bool of_groups) {
  std::map<ListKind, std::set<std::string>> names;
  for (const ListEntry& entry : entries) {
    if (of_groups) {
      names[entry.kind].insert(entry.groups.begin(), entry.groups.end());
    } else {
      names[entry.kind].insert({entry.name, entry.other_name});
    }
  }
  for (const auto& [kind, sorted] : names) {
    for (const std::string& name : sorted) {
      if (!name.empty()) out.print("{} ", printable(name));
    }
  }
}

void print_event_list_json(Output& out, std::span<const ListEntry> entries) {
  JsonWriter json({.colon = ": ", .is_indented = true, .level = -1});
  json.begin_array();
  for (const ListEntry& entry : entries) {
    const auto add = [&](std::string_view key, std::string_view text) {
      if (!text.empty()) json.member(key, text);
    };
    json.begin_object();
    const bool is_metric = entry.kind == ListKind::metric;
    add("Unit", entry.pmu);
    add("Topic", entry.topic);
    add("MetricGroup", fmt::format("{}", fmt::join(entry.groups, ";")));
    add(is_metric ? "MetricName" : "EventName", entry.name);
    add("EventAlias", entry.other_name);
    add("ScaleUnit", entry.scale_unit);
    add("EventType", is_metric ? "" : list_kind_name(entry.kind));
    add(entry.kind == ListKind::tracepoint ? "PublicDescription" : "BriefDescription", entry.description);
    add(is_metric ? "MetricExpr" : "Encoding", entry.encoding);
    json.end_object().send(out);
  }
  json.end_array().send_line(out);
}

}  // namespace sonde::features
