
#include <map>
#include <set>
#include <span>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/json_writer.h"
#include "base/lines.h"
#include "base/output.h"
#include "base/text.h"
#include "command/command.h"
#include "command/result_file.h"
#include "events/list_search.h"
#include "events/listing.h"
#include "probe/loaded_files.h"
#include "probe/sdt/known_markers.h"

namespace sonde::features {
namespace {

struct EventListStyle {
  bool descriptions = true;
  bool formats = false;  // Of tracepoints.
  bool encodings = false;
};

using events::ListEntry;
using events::ListKind;

// In perf's words, which wrappers look for.
std::string_view list_kind_name(ListKind kind) {
  constexpr std::string_view names[] = {"Hardware event",   "Hardware cache event", "Software event",   "Tool event",
                                        "Kernel PMU event", "Vendor event",         "Tracepoint event", "Metric",
                                        "SDT event"};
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

// These two keep perf's layout.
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

// As in perf, a name that several files have is followed by its file.
std::vector<ListEntry> marker_entries(std::span<const probe::KnownMarker> markers) {
  std::map<std::string, int> files;
  for (const probe::KnownMarker& marker : markers) ++files[marker.event_name()];
  std::vector<ListEntry> entries;
  for (const probe::KnownMarker& marker : markers) {
    std::string name = marker.event_name();
    if (files[name] > 1) name += fmt::format("@{}({:.12})", marker.path, marker.build_id.hex());
    entries.push_back({.kind = ListKind::marker, .name = std::move(name), .encoding = marker.path});
  }
  return entries;
}

class List : public Command {
 public:
  cli::OptionTable options() override {
    return cli::OptionTable{
        {'j', "json", &json_, "Print JSON"},
        {0, "raw-dump", &names_only_, "Print only the names, on one line"},
        {'d', "desc", &style_.descriptions, "Describe each event (the default)"},
        {'v', "long-desc", &style_.formats, "Also show the fields of tracepoints"},
        {0, "details", &style_.encodings, "Show how each event is encoded, and each metric computed"},
        {0, "unit=PMU", &unit_, "List only the events of this PMU"},
        {0, "cputype=TYPE", &selection_.cpu_type, "On a hybrid machine, list only those of 'core' or 'atom'"},
        {0, "events-dir=DIR", &selection_.json_folder, "Also list what the JSON files in this folder define"},
        {'x', "exec=FILE", &program_,
         "List the SDT markers of this program and its libraries, not of the build-id cache"},
        {'o', "output=FILE", &output_, "Write to this file"},
        {0, "deprecated", cli::without_value([] {}), "List deprecated events too, as always"},
        {0, "debug", cli::ignored(), ""},
    };
  }

  Result<Exit> run(std::span<const std::string> operands, Context& context) override {
    events::Catalog catalog = SONDE_TRY(events::Catalog::open(context.kernel, selection_));
    std::vector<probe::KnownMarker> own_markers = SONDE_TRY(markers_of_program());
    const auto list_markers = [&] {
      return marker_entries(program_ ? own_markers : probe::cached_markers(context.buildid_dir));
    };
    std::vector<ListEntry> entries;
    for (const std::string& operand : operands.empty() ? std::vector<std::string>{program_ ? "sdt" : ""}
                                                       : std::vector(operands.begin(), operands.end())) {
      std::ranges::move(SONDE_TRY(events::search_entries(catalog, operand, unit_, context.notes, list_markers)),
                        std::back_inserter(entries));
    }
    for (ListEntry& entry : entries) {
      const bool needs_more = json_ || style_.formats || style_.encodings;
      if (entry.kind == ListKind::tracepoint && needs_more) events::describe_tracepoint(catalog, entry);
    }
    if (const Error* missing = program_ || json_ || names_only_ ? nullptr : catalog.why_no_vendor())
      context.notes.warn(*missing);
    const bool wants_groups = operands.size() == 1 && lower_case(operands.front()).starts_with("metricgroup");
    if (entries.empty() && (program_ || (operands.size() == 1 && operands.front() == "sdt"))) {
      context.notes.note(program_ ? *program_ + " and its libraries have no SDT markers"
                                  : "no file in the build-id cache has SDT markers; name a program with -x");
    }
    if (output_ == "-" && !json_ && !names_only_) context.page();
    SONDE_TRY(SONDE_TRY(command::ResultFile::open(output_, {})).write(context, [&](Output& out) -> Result<> {
      print(out, entries, wants_groups);
      return {};
    }));
    return {};
  }

 private:
  Result<std::vector<probe::KnownMarker>> markers_of_program() const {
    std::vector<probe::KnownMarker> markers;
    if (!program_) return markers;
    for (const std::string& path : SONDE_TRY(probe::list_needed_files(*program_)))
      std::ranges::move(SONDE_TRY(probe::markers_of_file(path)), std::back_inserter(markers));
    return markers;
  }

  void print(Output& out, std::span<const ListEntry> entries, bool of_groups) const {
    if (json_) return print_event_list_json(out, entries);
    if (names_only_) return print_event_names(out, entries, of_groups);
    of_groups ? print_metric_groups(out, entries) : print_event_list(out, entries, style_);
  }

  std::optional<std::string> program_;
  std::string output_ = "-";
  events::Selection selection_;
  EventListStyle style_;
  std::string unit_;
  bool json_ = false;
  bool names_only_ = false;
};

}  // namespace

extern const CommandInfo list_command{"list", "[hw|sw|cache|pmu|tracepoint|sdt|metric|metricgroup|PATTERN]...",
                                      "List the events and metrics that work on this machine", make_command<List>};

}  // namespace sonde::features
