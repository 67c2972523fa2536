
#include "command/input_options.h"
#include "perfdata/reading/reader.h"
#include "text/evlist_text.h"

namespace sonde::features {
namespace {

class Evlist : public Command {
 public:
  cli::OptionTable options() override {
    return {
        {'i', "input=FILE", &input_.input, "Read this recording instead of perf.data; '-' is standard input"},
        {'f', "force", &force_, "Read it even if it belongs to another user"},
        {'v', "verbose", &style_.attrs, "Show every attribute of each event"},
        {'F', "freq", &style_.rates, "Show each event's frequency or period"},
        {'g', "group", &style_.groups, "Show which events form groups"},
        {0, "trace-fields", &style_.trace_fields, "Show the fields of each tracepoint"},
    };
  }

  Result<Exit> run(std::span<const std::string>, Context& context) override {
    if (style_.groups && (style_.attrs || style_.rates)) return fail_usage("-g cannot be combined with -v or -F");
    const auto reader = SONDE_TRY(perfdata::Reader::open(input_.path(), context.notes, {.force = force_}));
    text::print_evlist(context.out, reader.metadata(), style_, context.notes);
    return {};
  }

 private:
  command::InputOptions input_;
  bool force_ = false;
  text::EvlistStyle style_;
};

}  // namespace

extern const CommandInfo evlist_command{"evlist", "", "List the events of a recording", make_command<Evlist>};

}  // namespace sonde::features
