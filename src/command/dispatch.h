// From a command line to a command, its help, and the exit status.
#pragma once
#include "command/command.h"

namespace sonde::command {

// Runs `context.command_line`, and prints any error.
Exit dispatch(Context& context);

// Where a command line's options end, found without obeying them. The words are those after the program's name.
struct CommandLineShape {
  size_t own_words = 0;  // If the line is not understood, only as many as surely are not operands.
  bool has_operands = false;
  bool measures_its_operands = false;  // No option names another target.
  bool asks_for_command_lines = false;
};
CommandLineShape find_shape(const CommandCatalog& catalog, std::span<const std::string> words);

// For a command that leads to another. The words are those after the command's name.
Result<Exit> run_another(std::string_view name, std::span<const std::string> words, Context& context);

}  // namespace sonde::command
