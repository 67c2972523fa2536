
#include "base/text.h"
#include "command/command.h"
#include "events/list_search.h"
#include "features/list/event_list.h"

namespace sonde::features {
namespace {

using events::ListEntry;
using events::ListKind;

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
      std::ranges::move(SONDE_TRY(events::search_entries(catalog, operand, unit_, context.notes)),
                        std::back_inserter(entries));
    }
    for (ListEntry& entry : entries) {
      const bool needs_more = json_ || style_.formats || style_.encodings;
      if (entry.kind == ListKind::tracepoint && needs_more) events::describe_tracepoint(catalog, entry);
    }
    const bool wants_groups = operands.size() == 1 && lower_case(operands.front()).starts_with("metricgroup");
    if (json_) {
      print_event_list_json(context.out, entries);
    } else if (names_only_) {
      print_event_names(context.out, entries, wants_groups);
    } else {
      context.page();
      wants_groups ? print_metric_groups(context.out, entries) : print_event_list(context.out, entries, style_);
    }
    return {};
  }

 private:
  events::Selection selection_;
  EventListStyle style_;
  std::string unit_;
  bool json_ = false;
  bool names_only_ = false;
};

}  // namespace

extern const CommandInfo list_command{"list", "[hw|sw|cache|pmu|tracepoint|metric|metricgroup|PATTERN]...",
                                      "List the events and metrics that work on this machine", make_command<List>};

}  // namespace sonde::features
