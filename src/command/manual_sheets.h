// The options and settings of the program and of each command, whole, for the parser and the manual alike.
#pragma once
#include "cli/manual.h"
#include "command/command.h"

namespace sonde::command {

// Those that come before the command.
struct GlobalOptions {
  bool help = false;
  bool version = false;
  bool list_commands = false;
  bool list_options = false;
  bool pages = true;
  std::optional<int> verbosity;
  std::string buildid_dir;

  cli::OptionTable table();
  cli::OptionTable config_keys();
};

// The command's own, and -v, -q and -h unless it has taken their names.
cli::OptionTable whole_option_table(Command& command, Notes& notes, bool& help);

cli::Manual make_manual(const CommandCatalog& catalog);
bool is_config_key(const CommandCatalog& catalog, std::string_view name);

}  // namespace sonde::command
