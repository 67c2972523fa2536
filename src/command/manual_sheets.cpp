#include "command/manual_sheets.h"

#include <algorithm>

#include "base/text.h"
#include "command/version.h"

namespace sonde::command {
namespace {

void add_unless_taken(cli::OptionTable& table, cli::Option option) {
  if (std::ranges::count(table, option.name, &cli::Option::long_name)) return;
  if (std::ranges::count(table, option.letter, &cli::Option::letter)) option.letter = 0;
  table.push_back(std::move(option));
}

}  // namespace

cli::OptionTable GlobalOptions::table() {
  const auto set_debug = [this](std::string_view settings) -> Result<> {
    for (std::string_view setting : split_list(settings)) {
      if (take_until(setting, '=') == "verbose") verbosity = parse_signed(setting).value_or(1);
    }
    return {};
  };
  return cli::OptionTable{
             {'h', "help", &help, "Show this help"},
             {'v', "version", &version, "Print the version"},
             {0, "no-pager", cli::without_value([this] { pages = false; }), "Never use a pager"},
             {'p', "paginate", cli::ignored(), ""},
             {0, "debug=verbose[=N]", cli::with_value(set_debug), "Say more about what is being done"},
             {0, "buildid-dir=DIR", &buildid_dir, "Use this build-id cache instead of ~/.debug"},
             {0, "list-cmds", &list_commands, "Print the names of the commands on one line"},
             {0, "list-opts", &list_options, "Print the names of these options on one line"},
         } +
         cli::refused_options("exec-path html-path debugfs-dir debug-file");
}

cli::OptionTable GlobalOptions::config_keys() {
  return {
      {0, "buildid.dir", &buildid_dir, "The build-id cache, as --buildid-dir"},
      {0, "pager.COMMAND", cli::ignored(), "false: that command never uses a pager"},
  };
}

cli::OptionTable whole_option_table(Command& command, Notes& notes, bool& help) {
  cli::OptionTable table = command.options();
  add_unless_taken(table, {'v', "verbose", cli::without_value([&] { notes.set_verbosity(notes.verbosity() + 1); }),
                           "Say more about what is being done"});
  add_unless_taken(
      table, {'q', "quiet", cli::without_value([&] { notes.set_verbosity(-1); }), "Leave out notes and warnings"});
  add_unless_taken(table, {'h', "help", cli::without_value([&] { help = true; }), "Show this help"});
  return table;
}

cli::Manual make_manual(const CommandCatalog& catalog) {
  GlobalOptions global;
  cli::Manual manual{sonde_version,
                     {"sonde", "COMMAND [ARGUMENTS]", "A Linux profiler that takes perf's command lines and files",
                      global.table(), global.config_keys()}};
  Output unused;
  Notes notes(unused);
  for (const CommandInfo* info : catalog.commands) {
    const std::unique_ptr<Command> command = info->make(catalog);
    manual.commands.push_back({info->name, info->operands, info->summary,
                               whole_option_table(*command, notes, global.help), command->config_keys()});
  }
  return manual;
}

bool is_config_key(const CommandCatalog& catalog, std::string_view name) {
  const cli::Manual manual = make_manual(catalog);
  const auto reads_it = [&](const cli::Sheet& sheet) {
    return std::ranges::count(sheet.config_keys, name, &cli::Option::long_name) > 0;
  };
  return name.starts_with("pager.") || reads_it(manual.program) || std::ranges::any_of(manual.commands, reads_it);
}

}  // namespace sonde::command
