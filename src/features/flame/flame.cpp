// `flame`: from a recording, folded stacks or a command to a picture.
#include <filesystem>

#include <fmt/format.h>

#include "base/text.h"
#include "cli/choice.h"
#include "command/result_file.h"
#include "command/viewing/stack_source.h"
#include "features/flame/svg.h"
#include "web/page.h"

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
    return cli::OptionTable{
               {'o', "output=FILE", &path_,
                "Write this .html, .svg or .folded file instead of flamegraph.html; - is standard output"},
               {0, "format=NAME",
                cli::choice<FlameFormat>(&format_, {{"html", html}, {"svg", svg}, {"folded", folded}}),
                "Write html, svg or folded, whatever the file's name"},
               {0, "allow-download", cli::ignored(), ""},  // perf's script fetches its page.
           } +
           source_.options();
  }

  Result<Exit> run(std::span<const std::string> command, Context& context) override {
    SONDE_TRY(settle(command));
    command::ResultFile file = SONDE_TRY(command::ResultFile::open(path_, source_.files()));
    std::optional<profile::StackProfile> before;
    if (source_.compares()) before = busy_part(SONDE_TRY(source_.read_baseline(context)).profile, context.notes);
    const Exit exit = source_.records() ? SONDE_TRY(source_.record(command, context)) : Exit();
    const auto profile =
        std::make_shared<profile::StackProfile>(busy_part(SONDE_TRY(source_.read(context)).profile, context.notes));
    context.leftovers.push_back(profile);
    if (before) *profile = SONDE_TRY(source_.compare(*std::move(before), std::move(*profile)));

    SONDE_TRY(draw(*profile, file, context));
    if (!file.is_standard_output()) context.notes.note(fmt::format("wrote '{}'", path_));
    return exit;
  }

 private:
  Result<> settle(std::span<const std::string> command) {
    if (!format_) format_ = SONDE_TRY(flame_format_of_name(path_));
    if (path_.empty())
      path_ = format_ == FlameFormat::html ? "flamegraph.html" : format_ == FlameFormat::svg ? "flamegraph.svg" : "-";
    SONDE_TRY(source_.settle(command));
    if (std::error_code ignored;
        !source_.saved_path().empty() &&
        std::filesystem::weakly_canonical(std::filesystem::absolute(source_.saved_path()), ignored) ==
            std::filesystem::weakly_canonical(std::filesystem::absolute(path_), ignored))
      return fail_usage("--save and -o name the same file");
    if (!command.empty() && path_ == "-")
      return fail_usage("cannot write to standard output", "the command does so too", "name a file with -o");
    if (has_timeline()) {
      source_.stacks().query.time = profile::Query::Time::in_slices;
      source_.stacks().query.most_timed_samples = web::most_samples_in_page;
    }
    return {};
  }

  bool has_timeline() const { return format_ == FlameFormat::html && !source_.compares(); }

  // A page with a timeline hides its idle threads itself.
  profile::StackProfile busy_part(profile::StackProfile profile, Notes& notes) const {
    if (!has_timeline()) source_.stacks().hide_idle_threads(profile, notes);
    return profile;
  }

  Result<> draw(const profile::StackProfile& profile, command::ResultFile& file, Context& context) const {
    if (format_ == FlameFormat::html) {
      const std::vector<profile::StackMeasure> measures = profile::list_measures(profile.events);
      const web::PageStart start = SONDE_TRY(source_.page_start(measures));
      return file.write(context, [&](Output& out) -> Result<> {
        web::write_page(out, profile, measures, start);
        return {};
      });
    }
    const command::StackOptions& stacks = source_.stacks();
    const profile::StackMeasure measure = SONDE_TRY(stacks.choose_measure(profile, context.notes));
    return file.write(context, [&](Output& out) -> Result<> {
      if (format_ == FlameFormat::svg) {
        write_flame_svg(out, profile::with_roots(profile, stacks.roots.value_or(profile::StackRoots::command)),
                        measure);
      } else {
        stacks.write_folded(out, profile, measure);
      }
      return {};
    });
  }

  command::StackSource source_;
  std::string path_;
  std::optional<FlameFormat> format_;
};

}  // namespace

extern const CommandInfo flame_command{
    "flame", "[-- COMMAND...]", "Draw a flame graph of a recording, of folded stacks, of a command or of a process",
    make_command<Flame>, cli::Operands::end_the_options};
extern const CommandInfo script_flamegraph_command{"script flamegraph", "[-- COMMAND...]", "The same as flame",
                                                   make_command<Flame>, cli::Operands::end_the_options};

}  // namespace sonde::features
