#include <filesystem>
#include <fstream>

#include <fmt/format.h>

#include "base/text.h"
#include "command/manual_sheets.h"

namespace sonde::features {
namespace {

Result<> write_man_pages(const cli::Manual& manual, const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  for (const cli::ManPage& page : cli::man_pages(manual)) {
    if (!(std::ofstream(folder / page.file_name) << page.text << std::flush)) {
      return fail_errno(fmt::format("cannot write {}", (folder / page.file_name).string()), errno);
    }
  }
  return {};
}

class ManualCommand : public Command {
 public:
  cli::OptionTable options() override {
    return {
        {0, "man-pages=DIR", &man_folder_, "Write the manual pages into this folder"},
        {0, "completion=SHELL", &shell_, "Print the completion script for bash, zsh or fish"},
    };
  }

  Result<Exit> run(std::span<const std::string>, Context& context) override {
    const cli::Manual manual = command::make_manual(context.catalog);
    const std::string shell = lower_case(shell_);
    if (!man_folder_.empty()) SONDE_TRY(write_man_pages(manual, man_folder_));
    if (shell == "bash") {
      context.out.write(cli::bash_completion(manual));
    } else if (shell == "zsh") {
      context.out.write(cli::zsh_completion(manual));
    } else if (shell == "fish") {
      context.out.write(cli::fish_completion(manual));
    } else if (!shell.empty()) {
      return fail_usage(fmt::format("there is no completion for '{}'", shell_), {}, "use bash, zsh or fish");
    } else if (man_folder_.empty()) {
      context.out.write(cli::markdown_reference(manual));
    }
    return {};
  }

 private:
  std::string man_folder_;
  std::string shell_;
};

}  // namespace

extern const CommandInfo manual_command{
    "manual", "", "Print the table of all options, or make manual pages or completions", make_command<ManualCommand>};

}  // namespace sonde::features
