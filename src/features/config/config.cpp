#include "cli/config.h"

#include <fmt/format.h>

#include "base/text.h"
#include "command/manual_sheets.h"

namespace sonde::features {
namespace {

void print_setting(const cli::Setting& setting, Output& out) {
  out.print("{}={}\n", setting.name, printable(setting.value));
}

class ConfigCommand : public Command {
 public:
  cli::OptionTable options() override {
    return {
        {'l', "list", &list_, "Print all settings, as is done if none is named"},
        {0, "system", &system_, "Use only /etc/perfconfig"},
        {0, "user", &user_, "Use only ~/.perfconfig"},
    };
  }

  Result<Exit> run(std::span<const std::string> operands, Context& context) override {
    if (system_ && user_) return fail_usage("--system and --user cannot be used together");
    if (list_ && !operands.empty()) return fail_usage("--list takes no names");
    std::vector<std::string> paths = context.config_paths;
    if (system_ || user_) paths = {system_ ? cli::system_config_path() : SONDE_TRY(cli::user_config_path())};
    if (operands.empty()) {
      const cli::Config config = cli::Config::from_files(paths, context.notes);
      for (const cli::Setting& setting : config.all()) print_setting(setting, context.out);
    }
    for (std::string_view operand : operands) {
      const bool sets = operand.find('=') != std::string_view::npos;
      const std::string_view name = trim(take_until(operand, '='));
      SONDE_TRY(cli::check_setting_name(name));
      if (sets) {
        // The machine's settings are changed only when that is asked for.
        const bool is_chosen = !paths.empty() && (system_ || paths.back() != cli::system_config_path());
        const std::string path = is_chosen ? paths.back() : SONDE_TRY(cli::user_config_path());
        SONDE_TRY(set(path, name, trim(operand), context));
      } else if (const cli::Config config = cli::Config::from_files(paths, context.notes);
                 const cli::Setting* setting = config.find(name)) {
        print_setting(*setting, context.out);
      }
    }
    return {};
  }

 private:
  static Result<> set(const std::string& path, std::string_view name, std::string_view value, Context& context) {
    SONDE_TRY(cli::save_setting(path, name, value));
    if (!command::is_config_key(context.catalog, lower_case(name))) {
      context.notes.note(
          fmt::format("{} is stored, but sonde makes no use of it; 'man sonde-config' lists what it uses", name));
    }
    return {};
  }

  bool list_ = false;
  bool system_ = false;
  bool user_ = false;
};

}  // namespace

extern const CommandInfo config_command{"config", "[SECTION.NAME[=VALUE]...]",
                                        "Show or change the settings in ~/.perfconfig", make_command<ConfigCommand>};

}  // namespace sonde::features
