#include "features/script/script_report.h"

#include <fmt/format.h>

#include "command/dispatch.h"
#include "command/input_options.h"
#include "features/script/plugins/installed_scripts.h"

namespace sonde::features {

namespace {

class ScriptReport : public Command {
 public:
  cli::OptionTable options() override { return {}; }
  Result<Exit> run(std::span<const std::string> words, Context& context) override {
    return run_script_report(words, command::InputOptions().path(), context);
  }
};

}  // namespace

Result<Exit> run_script_report(std::span<const std::string> words, const std::string& input, Context& context) {
  const std::string script = words.empty() ? "" : words.front();
  if (script != "flamegraph" && script != "gecko")
    return run_script_wrappers(WrapperRun::report, words, input, context);
  std::vector<std::string> options = {"-i", input};
  options.insert(options.end(), words.begin() + 1, words.end());
  std::erase(options, "--");  // perf wants it before a script's own options.
  if (std::erase(options, "-q") > 0) context.notes.set_verbosity(-1);
  if (script == "flamegraph") return command::run_another("flame", options, context);

  std::string path = "gecko_profile.json";
  std::string chosen;
  const cli::OptionTable table =
      cli::OptionTable{{0, "save-only", &path, ""}, {'o', "output", &path, ""}, {'i', "input", &chosen, ""}} +
      cli::refused_options("user-color kernel-color");
  std::vector<std::string> passed = SONDE_TRY(cli::parse_options(table, options, cli::Operands::anywhere));
  passed.insert(passed.end(), {"--format=firefox", "--output", path, "--input", chosen});
  const Exit exit = SONDE_TRY(command::run_another("export", passed, context));
  context.notes.note(fmt::format("wrote '{}'; load it at https://profiler.firefox.com", path));
  return exit;
}

extern const CommandInfo script_report_command{"script report", "SCRIPT [ARGUMENT...]",
                                               "Run one of the scripts that script -l lists",
                                               make_command<ScriptReport>, cli::Operands::end_the_options};

}  // namespace sonde::features
