#include "commands/command.h"

namespace sonde::commands {

// Each is defined in the file of its name.
extern const CommandInfo record_command;
extern const CommandInfo script_command;
extern const CommandInfo buildid_list_command;
extern const CommandInfo inject_command;
extern const CommandInfo version_command;

std::span<const CommandInfo* const> all_commands() {
  static constexpr const CommandInfo* commands[] = {
      &record_command, &script_command, &buildid_list_command, &inject_command, &version_command,
  };
  return commands;
}

}  // namespace sonde::commands
