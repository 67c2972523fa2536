#include "cli/config.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include <fmt/format.h>

#include "base/file.h"
#include "base/text.h"
#include "commands/catalog.h"

namespace sonde::commands {
namespace {

// Through a new file, so that a full disk cannot cost the old settings.
Result<> replace_config_file(const std::string& named, std::string_view text) {
  std::error_code error;
  const std::string path = std::filesystem::weakly_canonical(named, error);
  std::string draft = path + ".XXXXXX";
  const UniqueFd fd(::mkostemp(draft.data(), O_CLOEXEC));
  if (!fd) return fail_errno("cannot write " + named, errno);
  struct stat old{};
  ::fchmod(fd.get(), ::stat(path.c_str(), &old) == 0 ? old.st_mode : 0644);
  const auto written = write_fully(fd.get(), as_bytes(text));
  if (written && ::rename(draft.c_str(), path.c_str()) == 0) return {};
  const int cause = written ? errno : written.error();
  ::unlink(draft.c_str());
  return fail_errno("cannot write " + named, cause);
}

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
    if (system_ || user_) paths = {system_ ? cli::system_config_path() : cli::user_config_path()};
    const auto read = [&] {
      cli::Config config;
      for (const std::string& path : paths) config.read_file(path, context.notes);
      return config;
    };
    if (operands.empty()) {
      const cli::Config config = read();
      for (const cli::Setting& setting : config.all()) print_setting(setting, context.out);
    }
    for (std::string_view operand : operands) {
      const bool sets = operand.find('=') != std::string_view::npos;
      const std::string_view name = trim(take_until(operand, '='));
      SONDE_TRY(cli::with_setting({}, name, {}));
      if (sets) {
        SONDE_TRY(set(paths.empty() ? cli::user_config_path() : paths.back(), name, trim(operand), context));
      } else if (const cli::Config config = read(); const cli::Setting* setting = config.find(name)) {
        print_setting(*setting, context.out);
      }
    }
    return {};
  }

 private:
  static Result<> set(const std::string& path, std::string_view name, std::string_view value, Context& context) {
    const std::string text = ::access(path.c_str(), F_OK) == 0 ? SONDE_TRY(read_file(path)) : std::string();
    SONDE_TRY(replace_config_file(path, SONDE_TRY(cli::with_setting(text, name, value))));
    if (!is_config_key(lower_case(name))) {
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

}  // namespace sonde::commands
