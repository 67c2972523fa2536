// `export`: a recording's stacks in the format of another program.

#include <malloc.h>

#include "base/text.h"
#include "cli/choice.h"
#include "command/result_file.h"
#include "command/viewing/stack_options.h"
#include "features/export/exporters.h"

namespace sonde::features {
namespace {

enum class ExportFormat { pprof, folded, speedscope, firefox, chrome, jsonl };

std::optional<ExportFormat> export_format_of_name(std::string_view path) {
  using enum ExportFormat;
  constexpr std::pair<std::string_view, ExportFormat> endings[] = {
      {".pprof", pprof},          {".pb.gz", pprof},        {".folded", folded}, {".speedscope.json", speedscope},
      {".firefox.json", firefox}, {".chrome.json", chrome}, {".jsonl", jsonl}};
  for (const auto& [ending, format] : endings) {
    if (lower_case(path).ends_with(ending)) return format;
  }
  return std::nullopt;
}

class Export : public Command {
 public:
  cli::OptionTable options() override {
    using enum ExportFormat;
    return cli::OptionTable{
               {0, "format=NAME",
                cli::choice<ExportFormat>(&format_, {{"pprof", pprof},
                                                     {"folded", folded},
                                                     {"speedscope", speedscope},
                                                     {"firefox", firefox},
                                                     {"chrome", chrome},
                                                     {"jsonl", jsonl}}),
                "Write pprof, folded, speedscope, firefox, chrome or jsonl"},
               {'o', "output=FILE", &path_, "Write this file instead of standard output"},
               {0, "label=KEY=VALUE", cli::with_value(std::bind_front(&Export::add_label, this)),
                "Label every sample, in pprof, jsonl, firefox and chrome; may be repeated"},
               {'e', "event=NAME", &stacks_.event,
                "Only this event of the recording, or wall for running and waiting together"},
           } +
           stacks_.table();
  }

  Result<Exit> run(std::span<const std::string>, Context& context) override {
    SONDE_TRY(settle(context));
    const std::string input = stacks_.input.path();
    command::ResultFile file = SONDE_TRY(command::ResultFile::open(path_, stacks_.input.files()));
    const auto profile =
        std::make_shared<profile::StackProfile>(SONDE_TRY(stacks_.read_recording(input, context)).profile);
    context.leftovers = {profile};  // The recording's symbols and debug info make room for the text.
    ::malloc_trim(0);
    stacks_.hide_idle_threads(*profile, context.notes);
    const std::vector<profile::StackMeasure> measures = SONDE_TRY(choose_measures(*profile, context.notes));
    SONDE_TRY(file.write(context, [&](Output& out) -> Result<> {
      write(out, *profile, measures, context.notes);
      return {};
    }));
    return {};
  }

 private:
  Result<> add_label(std::string_view text) {
    const std::string_view key = trim(take_until(text, '='));
    if (key.empty() || trim(text).empty()) return cli::bad_value("it is not KEY=VALUE");
    labels_[std::string(key)] = trim(text);
    return {};
  }

  bool holds_all_events() const { return format_ == ExportFormat::pprof || format_ == ExportFormat::jsonl; }

  Result<> settle(Context& context) {
    using enum ExportFormat;
    if (!format_) format_ = export_format_of_name(path_);
    if (!format_)
      return fail_usage("no format is named", {},
                        "add --format with pprof, folded, speedscope, firefox, chrome or jsonl");
    if (format_ == pprof && path_ == "-" && context.out.is_terminal())
      return fail_usage("cannot write pprof to a terminal", "it is not text", "name a file with -o");
    if (!labels_.empty() && (format_ == folded || format_ == speedscope))
      context.notes.warn({"--label is left out", "this format has no place for labels", "use pprof, jsonl or firefox"});
    if (format_ != folded &&
        (stacks_.roots || stacks_.marks_kinds || stacks_.weight != command::StackOptions::Weight::automatic))
      return fail_usage("--root, --weight and --mark-kinds are only for --format folded");
    stacks_.query.keeps_addresses = format_ == pprof;
    stacks_.details.marks_waiting = !holds_all_events();
    if (format_ == speedscope || format_ == firefox || format_ == chrome)
      stacks_.query.time = profile::Query::Time::of_each_sample;
    return {};
  }

  Result<std::vector<profile::StackMeasure>> choose_measures(const profile::StackProfile& profile, Notes& notes) const {
    if (holds_all_events() && stacks_.event.empty()) return profile::list_measures(profile.events);
    return std::vector{SONDE_TRY(stacks_.choose_measure(profile, notes))};
  }

  void write(Output& out, const profile::StackProfile& profile, std::span<const profile::StackMeasure> measures,
             Notes& notes) const {
    WorkerPool pool;
    switch (format_.value()) {
      case ExportFormat::pprof:
        return write_pprof(out, profile, measures, labels_);
      case ExportFormat::jsonl:
        return write_json_lines(out, profile, measures, labels_);
      case ExportFormat::folded:
        return stacks_.write_folded(out, profile, measures.front());
      case ExportFormat::firefox:
        return write_firefox(out, profile, measures.front(), labels_, pool);
      case ExportFormat::chrome:
        return write_chrome(out, profile, measures.front(), labels_);
      case ExportFormat::speedscope:
        if (!suits_speedscope_in_order(profile))
          notes.note(
              "equal stacks are added up, as there are too many samples for speedscope's time order; --time chooses "
              "fewer");
        return write_speedscope(out, profile, measures.front());
    }
  }

  command::StackOptions stacks_;
  std::optional<ExportFormat> format_;
  std::string path_ = "-";
  Labels labels_;
};

}  // namespace

extern const CommandInfo export_command{
    "export", "", "Convert a recording for pprof, speedscope, Firefox, Perfetto or a database", make_command<Export>};

}  // namespace sonde::features
