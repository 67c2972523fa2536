// `flame`: from a recording, folded stacks or a command to a picture.
#include <unistd.h>

#include <filesystem>

#include <fmt/format.h>

#include "base/text.h"
#include "cli/borrowed_options.h"
#include "cli/choice.h"
#include "command/dispatch.h"
#include "command/result_file.h"
#include "features/flame/flame_graph.h"
#include "features/flame/flame_input.h"
#include "profile/stacks/stack_folding.h"

namespace sonde::features {

namespace {

enum class FlameFormat { html, svg, folded };

Result<FlameFormat> flame_format_of_name(const std::string& path) {
  const std::string ending = lower_case(std::filesystem::path(path).extension().string());
  if (ending.empty() || ending == ".html" || ending == ".htm") return FlameFormat::html;
  if (ending == ".svg") return FlameFormat::svg;
  if (ending == ".folded" || ending == ".collapsed" || ending == ".txt") return FlameFormat::folded;
  return fail_usage(fmt::format("cannot tell what to write to '{}'", path), {},
                    "end the name in .html, .svg or .folded, or add --format");
}

class Flame : public Command {
 public:
  cli::OptionTable options() override {
    using enum FlameFormat;
    const auto add_p_value = [this](std::string_view value) -> Result<> {
      p_values_.emplace_back(value);
      return {};
    };
    const cli::OptionTable own{
        {'o', "output=FILE", &path_,
         "Write this .html, .svg or .folded file instead of flamegraph.html; - is standard output"},
        {0, "format=NAME", cli::choice<FlameFormat>(&format_, {{"html", html}, {"svg", svg}, {"folded", folded}}),
         "Write html, svg or folded, whatever the file's name"},
        {0, "diff=OLD", &baseline_, "Colour by what changed since this recording or these folded stacks"},
        {0, "title=TEXT", &title_, "Put this at the top"},
        {'e', "event=NAME", &stacks_.event, "The event to show or to record; wall is running and waiting together"},
        {'p', "", cli::with_value(add_p_value),
         "Record these running processes, by id or by name; with -i, as --parent"},
        {0, "pid=LIST", &stacks_.filter.pids, "Record these running processes; with -i, only their samples"},
        {'t', "tid=LIST", &stacks_.filter.tids, "Record these running threads; with -i, only their samples"},
        {0, "with-children", for_record("--with-children", false), "With -p: also the children that already run"},
        {'a', "all-cpus", for_record("--all-cpus", false), "Record the whole machine"},
        {'F', "freq=HZ", for_record("--freq=", true), "When recording: take this many samples a second"},
        {0, "call-graph=MODE", for_record("--call-graph=", true), "When recording: get stacks by fp, dwarf or lbr"},
        {0, "off-cpu", for_record("--off-cpu", false), "When recording: record waiting too"},
        {0, "jit", for_record("--jit", false), "With a command: make Python, Node.js, Java and .NET name their code"},
        {0, "save=FILE", &saved_, "When recording: keep the recording in this file"},
        {'g', "", cli::ignored(), ""},              // Stacks are always recorded.
        {0, "allow-download", cli::ignored(), ""},  // perf's script fetches its page.
    };
    return cli::overriding(own, stacks_.table());
  }

  Result<Exit> run(std::span<const std::string> command, Context& context) override {
    SONDE_TRY(settle(command));
    UniqueFd scratch;  // A file without a name, which is gone however the command ends.
    std::string input = stacks_.input.path();
    if (records_ && saved_.empty()) scratch = SONDE_TRY(make_temporary_file());
    if (records_) input = scratch ? fmt::format("/proc/self/fd/{}", scratch.get()) : saved_;
    std::vector<std::string> inputs = stacks_.input.files();
    inputs.insert(inputs.end(), {input, baseline_.value_or("")});
    command::ResultFile file = SONDE_TRY(command::ResultFile::open(path_, inputs));

    std::optional<profile::StackProfile> before;
    if (baseline_) before = SONDE_TRY(read(*baseline_, context));
    const Exit exit = records_ ? SONDE_TRY(record(command, input, context)) : Exit();
    const auto profile = std::make_shared<profile::StackProfile>(SONDE_TRY(read(input, context)));
    context.leftovers.push_back(profile);
    if (before) *profile = SONDE_TRY(compare(*std::move(before), std::move(*profile)));
    if (title_) profile->origin.title = printable(*title_);

    SONDE_TRY(draw(*profile, file, context));
    if (!file.is_standard_output()) context.notes.note(fmt::format("wrote '{}'", path_));
    return exit;
  }

 private:
  cli::Action for_record(const std::string& option, bool takes_value) {
    const auto keep = [this, option](std::string_view value) -> Result<> {
      record_words_.push_back(option + std::string(value));
      return {};
    };
    return cli::with_value(keep, takes_value ? cli::Action::Takes::value : cli::Action::Takes::nothing);
  }

  // Whether the options name something to record. With -i, -p, --pid and --tid filter as they do in `report`.
  bool settle_target() {
    if (stacks_.input.input) {
      if (!p_values_.empty()) stacks_.caller_pattern = p_values_.back();
    } else {
      for (const std::string& list : p_values_) record_words_.push_back("--pid=" + list);
      for (const std::string& id : std::exchange(stacks_.filter.pids, {})) record_words_.push_back("--pid=" + id);
      for (const std::string& id : std::exchange(stacks_.filter.tids, {})) record_words_.push_back("--tid=" + id);
    }
    return std::ranges::any_of(record_words_, [](const std::string& word) {
      return word.starts_with("--pid=") || word.starts_with("--tid=") || word == "--all-cpus";
    });
  }

  Result<> settle(std::span<const std::string> command) {
    if (!format_) format_ = SONDE_TRY(flame_format_of_name(path_));
    if (path_.empty())
      path_ = format_ == FlameFormat::html ? "flamegraph.html" : format_ == FlameFormat::svg ? "flamegraph.svg" : "-";
    records_ = settle_target() || !command.empty();
    if (!records_ && (!record_words_.empty() || !saved_.empty())) {
      return fail_usage("options for recording need a command or -p", {},
                        "add '-- COMMAND', or leave them out to draw a recording");
    }
    if (std::error_code ignored;
        !saved_.empty() && std::filesystem::weakly_canonical(std::filesystem::absolute(saved_), ignored) ==
                               std::filesystem::weakly_canonical(std::filesystem::absolute(path_), ignored))
      return fail_usage("--save and -o name the same file");
    if (command.size() == 1 && ::access(command[0].c_str(), R_OK) == 0 && ::access(command[0].c_str(), X_OK) != 0)
      return fail_usage(fmt::format("cannot run '{}'", command[0]), "it is not a program",
                        "to draw it, put -i before it");
    if (records_ && stacks_.input.input)
      return fail_usage("-i and a command or -a exclude each other", {}, "to keep the recording, use --save FILE");
    if (!command.empty() && path_ == "-")
      return fail_usage("cannot write to standard output", "the command does so too", "name a file with -o");
    stacks_.details.marks_waiting = true;
    if (format_ == FlameFormat::html && !baseline_) stacks_.query.time = profile::Query::Time::in_slices;
    return {};
  }

  Result<Exit> record(std::span<const std::string> command, const std::string& path, Context& context) {
    std::vector<std::string> words = record_words_;
    if (stacks_.event != "wall" && !stacks_.event.empty())
      words.push_back("--event=" + std::exchange(stacks_.event, {}));
    if (stacks_.wants_command_lines()) words.emplace_back("--cmdline");
    words.insert(words.end(), {"-g", "--output=" + path, "--"});
    words.insert(words.end(), command.begin(), command.end());
    return command::run_another("record", words, context);
  }

  // A page can show its idle threads again, unless it is a comparison, whose threads are merged.
  bool page_hides_idle() const { return format_ == FlameFormat::html && !baseline_; }

  Result<profile::StackProfile> read(const std::string& path, Context& context) const {
    profile::StackProfile profile = SONDE_TRY(read_flame_input(path, stacks_, context));
    if (!page_hides_idle()) stacks_.hide_idle_threads(profile, context.notes);
    return profile;
  }

  Result<profile::StackProfile> compare(profile::StackProfile before, profile::StackProfile after) const {
    const auto is_folded = [](const profile::StackProfile& profile) {
      return profile.threads.size() == 1 && profile.threads[0].name.empty();
    };
    for (const profile::StackProfile* profile : {&before, &after}) {
      if (std::ranges::any_of(profile->events, &profile::StackEvent::is_baseline))
        return fail(fmt::format("cannot compare '{}'", profile->origin.title), "it has two counts on each line already",
                    "leave out --diff");
    }
    if (is_folded(before) != is_folded(after)) {
      profile::StackProfile& recorded = is_folded(before) ? after : before;
      const std::vector<profile::StackMeasure> measures = profile::list_measures(recorded.events);
      Output text;
      stacks_.write_folded(text, recorded, measures[SONDE_TRY(profile::find_measure(measures, stacks_.event))]);
      recorded = SONDE_TRY(profile::parse_folded(text.text(), recorded.origin.title));
    }
    profile::keep_what_both_measured(before, after);
    profile::StackProfile both = profile::join_for_comparison(before, after);
    if (!profile::has_common_measure(both.events)) {
      return fail(fmt::format("cannot compare with '{}'", baseline_.value()),
                  "the two have samples of no event in common", "record both with the same options");
    }
    return both;
  }

  Result<> draw(const profile::StackProfile& profile, command::ResultFile& file, Context& context) const {
    const profile::StackRoots roots = stacks_.roots.value_or(profile::StackRoots::command);
    if (format_ == FlameFormat::html) {
      const std::vector<profile::StackMeasure> measures = profile::list_measures(profile.events);
      const FlamePageStart start{SONDE_TRY(profile::find_measure(measures, stacks_.event)), roots,
                                 stacks_.idle_share && page_hides_idle(),
                                 stacks_.idle_share.value_or(profile::usual_idle_share)};
      return file.write(context, [&](Output& out) -> Result<> {
        write_flame_page(out, profile, measures, start);
        return {};
      });
    }
    const profile::StackMeasure measure = SONDE_TRY(stacks_.choose_measure(profile, context.notes));
    return file.write(context, [&](Output& out) -> Result<> {
      if (format_ == FlameFormat::svg) {
        write_flame_svg(out, profile::with_roots(profile, roots), measure);
      } else {
        stacks_.write_folded(out, profile, measure);
      }
      return {};
    });
  }

  command::StackOptions stacks_;
  std::string path_;
  std::optional<FlameFormat> format_;
  std::optional<std::string> baseline_;
  std::optional<std::string> title_;
  std::string saved_;
  std::vector<std::string> p_values_;
  std::vector<std::string> record_words_;
  bool records_ = false;
};

}  // namespace

extern const CommandInfo flame_command{
    "flame", "[-- COMMAND...]", "Draw a flame graph of a recording, of folded stacks, of a command or of a process",
    make_command<Flame>, cli::Operands::end_the_options};
extern const CommandInfo script_flamegraph_command{"script flamegraph", "[-- COMMAND...]", "The same as flame",
                                                   make_command<Flame>, cli::Operands::end_the_options};

}  // namespace sonde::features
