#include <set>

#include <fmt/format.h>

#include "base/suggest.h"
#include "base/text.h"
#include "commands/command.h"
#include "events/listing.h"
#include "output/event_list.h"

namespace sonde::commands {
namespace {

using events::ListEntry;
using events::ListKind;

struct ListWord {
  std::string_view word;
  std::vector<ListKind> kinds;
};

std::vector<ListWord> list_words() {
  using enum ListKind;
  return {{"hw", {hardware}},
          {"hardware", {hardware}},
          {"cache", {cache}},
          {"hwcache", {cache}},
          {"sw", {software, tool}},
          {"software", {software, tool}},
          {"tool", {tool}},
          {"pmu", {pmu, vendor}},
          {"pfm", {vendor}},
          {"tracepoint", {tracepoint}},
          {"metric", {metric}},
          {"metrics", {metric}},
          {"metricgroup", {metric}},
          {"metricgroups", {metric}},
          {"", {hardware, cache, software, tool, pmu, vendor, tracepoint, metric}}};
}

// A pattern with a colon is a tracepoint's, and must match all of it. Any other may match a part of a name.
bool entry_matches(const ListEntry& entry, const std::string& pattern) {
  const std::string glob = pattern.find(':') == std::string::npos ? "*" + pattern + "*" : pattern;
  const auto matches = [&](const std::string& name) { return !name.empty() && events::matches_glob(glob, name); };
  return matches(entry.name) || matches(entry.other_name) || std::ranges::any_of(entry.groups, matches);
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
           } +
           cli::refused_options("deprecated o:output debug");
  }

  Result<Exit> run(std::span<const std::string> operands, Context& context) override {
    events::Catalog catalog = SONDE_TRY(events::Catalog::open(context.kernel, selection_));
    std::vector<ListEntry> entries;
    for (const std::string& operand :
         operands.empty() ? std::vector<std::string>{""} : std::vector(operands.begin(), operands.end())) {
      std::ranges::move(SONDE_TRY(find_entries(catalog, operand, context.notes)), std::back_inserter(entries));
    }
    for (ListEntry& entry : entries) {
      const bool needs_more = json_ || style_.formats || style_.encodings;
      if (entry.kind == ListKind::tracepoint && needs_more) events::describe_tracepoint(catalog, entry);
    }
    const bool wants_groups = operands.size() == 1 && lower_case(operands.front()).starts_with("metricgroup");
    if (json_) {
      output::print_event_list_json(context.out, entries);
    } else if (names_only_) {
      output::print_event_names(context.out, entries, wants_groups);
    } else {
      context.page();
      wants_groups ? output::print_metric_groups(context.out, entries)
                   : output::print_event_list(context.out, entries, style_);
    }
    return {};
  }

 private:
  Result<std::vector<ListEntry>> find_entries(events::Catalog& catalog, const std::string& operand,
                                              Notes& notes) const {
    if (operand == "sdt") return fail_usage("perf's SDT events are not supported");
    const std::vector<ListWord> words = list_words();
    const auto word = std::ranges::find(words, lower_case(operand), &ListWord::word);
    const bool is_pattern = word == words.end();
    std::vector<ListEntry> all;
    for (const ListKind kind : (is_pattern ? words.back() : *word).kinds) {
      auto entries = events::list_entries(catalog, kind);
      if (!entries && (operand == "tracepoint" || operand.find(':') != std::string::npos)) return entries;
      if (!entries) notes.warn(entries.error());
      if (entries) std::ranges::move(*entries, std::back_inserter(all));
      const bool lacks_hardware =
          kind == ListKind::hardware && !is_pattern && all.empty() && catalog.pmus().cores().empty();
      if (lacks_hardware) notes.note(events::why_no_counters(catalog.kernel()));
    }
    std::erase_if(all, [&](const ListEntry& entry) { return !is_of_unit(catalog, entry); });
    if (!is_pattern) return all;

    std::vector<ListEntry> found;
    std::ranges::copy_if(all, std::back_inserter(found),
                         [&](const ListEntry& entry) { return entry_matches(entry, operand); });
    if (found.empty()) note_no_match(operand, all, notes);
    return found;
  }

  bool is_of_unit(events::Catalog& catalog, const ListEntry& entry) const {
    if (unit_.empty() || entry.pmu == unit_) return true;
    // An event of every core type has no PMU of its own.
    const bool is_on_cores = entry.pmu.empty() && entry.kind != ListKind::metric;
    return std::ranges::any_of(catalog.pmus().matching(unit_), [&](const events::Pmu* pmu) {
      return pmu->name() == entry.pmu || (is_on_cores && pmu->is_core());
    });
  }

  static void note_no_match(const std::string& pattern, const std::vector<ListEntry>& all, Notes& notes) {
    std::vector<std::string> names;
    names.reserve(all.size());
    for (const ListEntry& entry : all) names.push_back(entry.name);
    notes.warn(
        {fmt::format("nothing that works on this machine matches '{}'", pattern), {}, did_you_mean(pattern, names)});
  }

  events::Selection selection_;
  output::EventListStyle style_;
  std::string unit_;
  bool json_ = false;
  bool names_only_ = false;
};

}  // namespace

extern const CommandInfo list_command{"list", "[hw|sw|cache|pmu|tracepoint|metric|metricgroup|PATTERN]...",
                                      "List the events and metrics that work on this machine", make_command<List>};

}  // namespace sonde::commands
