#include <fmt/format.h>

#include "base/text.h"
#include "commands/input_options.h"
#include "output/attr_text.h"
#include "perfdata/reader.h"
#include "tracepoints/formats.h"

namespace sonde::commands {
namespace {

class Evlist : public Command {
 public:
  cli::OptionTable options() override {
    return {
        {'i', "input=FILE", &input_.input, "Read this recording instead of perf.data; '-' is standard input"},
        {'f', "force", &force_, "Read it even if it belongs to another user"},
        {'v', "verbose", &verbose_, "Show every attribute of each event"},
        {'F', "freq", &frequency_, "Show each event's frequency or period"},
        {'g', "group", &groups_, "Show which events form groups"},
        {0, "trace-fields", &trace_fields_, "Show the fields of each tracepoint"},
    };
  }

  Result<Exit> run(std::span<const std::string>, Context& context) override {
    if (groups_ && (verbose_ || frequency_)) return fail_usage("-g cannot be combined with -v or -F");
    const auto reader = SONDE_TRY(perfdata::Reader::open(input_.path(), context.notes, {.force = force_}));
    const perfdata::Metadata& metadata = reader.metadata();
    if (groups_) {
      print_groups(metadata, context.out);
    } else {
      print_events(metadata, context);
    }
    print_tips(metadata, context.out);
    return {};
  }

 private:
  static void print_groups(const perfdata::Metadata& metadata, Output& out) {
    const std::vector<perfdata::Event>& events = metadata.events.all();
    for (size_t index = 0; index < events.size();) {
      const auto group = std::ranges::find(metadata.groups, index, &perfdata::EventGroup::leader);
      if (group == metadata.groups.end() || group->size < 2) {
        out.line(printable(events[index++].name));
        continue;
      }
      std::vector<std::string> names;
      while (names.size() < group->size && index < events.size()) names.push_back(printable(events[index++].name));
      out.print("{}{{{}}}\n", group->name == "{anon_group}" ? "" : printable(group->name), fmt::join(names, ","));
    }
  }

  void print_events(const perfdata::Metadata& metadata, Context& context) const {
    const std::vector<perfdata::PmuMapping> pmus = metadata.features.pmu_mappings();
    const tracepoints::Formats formats(
        trace_fields_ ? metadata.features.bytes(perfdata::Feature::tracing_data) : ByteSpan(), context.notes);
    for (const perfdata::Event& event : metadata.events.all()) {
      std::vector<std::string> details;
      if (verbose_) {
        details.push_back(output::describe_attr(event, pmus));
      } else if (frequency_) {
        details.push_back(fmt::format("sample_{}={}", event.attr.freq ? "freq" : "period", event.attr.sample_period));
      }
      if (trace_fields_) details.push_back(describe_fields(event.attr, formats));
      context.out.print("{}{}{}\n", printable(event.name), details.empty() ? "" : ": ", fmt::join(details, ", "));
    }
  }

  static std::string describe_fields(const perfdata::Attr& attr, const tracepoints::Formats& formats) {
    if (attr.type != perfdata::event_type::tracepoint) return "(not a tracepoint)";
    const tracepoints::Tracepoint* tracepoint = formats.find(attr.config);
    if (!tracepoint || tracepoint->fields.empty()) return "(no trace field)";
    std::vector<std::string> names;
    names.reserve(tracepoint->fields.size());
    for (const tracepoints::Field& field : tracepoint->fields) names.push_back(printable(field.name));
    return fmt::format("trace_fields: {}", fmt::join(names, ","));
  }

  // Scripts that read perf's list expect these lines, in these words.
  void print_tips(const perfdata::Metadata& metadata, Output& out) const {
    const auto is_tracepoint = [](auto& event) { return event.attr.type == perfdata::event_type::tracepoint; };
    if (!trace_fields_ && std::ranges::any_of(metadata.events.all(), is_tracepoint)) {
      out.line("# Tip: use 'perf evlist --trace-fields' to show fields for tracepoint events");
    }
    if (!groups_ && std::ranges::any_of(metadata.groups, [](auto& group) { return group.size > 1; })) {
      out.line("# Tip: use 'perf evlist -g' to show group information");
    }
  }

  InputOptions input_;
  bool force_ = false;
  bool verbose_ = false;
  bool frequency_ = false;
  bool groups_ = false;
  bool trace_fields_ = false;
};

}  // namespace

extern const CommandInfo evlist_command{"evlist", "", "List the events of a recording", make_command<Evlist>};

}  // namespace sonde::commands
