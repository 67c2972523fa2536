// A command is an option table and a function that wires the other folders together.
#pragma once
#include <memory>
#include <span>
#include <string>

#include "base/notes.h"
#include "base/output.h"
#include "base/result.h"
#include "cli/options.h"
#include "cli/pager.h"
#include "kernel/kernel.h"

namespace sonde::commands {

// The world outside a command. Tests run whole commands in-process by supplying their own.
struct Context {
  Output& out;
  Output& err;  // Standard error, for output that belongs there. Messages go to `notes`.
  Notes& notes;
  kernel::Kernel& kernel;
  cli::Pager* pager = nullptr;
  std::vector<std::string> command_line;  // Whole, from the program's name on.
  std::string buildid_dir;                // From --buildid-dir.
  std::vector<std::string> config_paths;

  // What is left here is never taken apart by the real program, which just exits.
  std::vector<std::shared_ptr<const void>> leftovers;

  // Call just before long output.
  void page() {
    if (pager) pager->start();
  }
};

struct Exit {
  int status = 0;
  int signal = 0;  // If set, the process dies of it once the output is finished.

  static Exit by_signal(int signal) { return {128 + signal, signal}; }
};

class Command {
 public:
  virtual ~Command() = default;

  // The table points into this object. -h, -v and -q are added unless it uses their letters or names itself.
  virtual cli::OptionTable options() = 0;
  // As options, but each entry is named for a setting of ~/.perfconfig. They are applied first.
  virtual cli::OptionTable config_keys() { return {}; }
  virtual Result<Exit> run(std::span<const std::string> operands, Context& context) = 0;
};

struct CommandInfo {
  std::string_view name;      // Two words for a subcommand: "mem record".
  std::string_view operands;  // For the usage line. If empty, any operand is refused.
  std::string_view summary;
  std::unique_ptr<Command> (*make)();
  cli::Operands operand_place = cli::Operands::anywhere;
};

template <typename T>
std::unique_ptr<Command> make_command() {
  return std::make_unique<T>();
}

// In the order that help lists them.
std::span<const CommandInfo* const> all_commands();

// Runs `context.command_line`, and prints any error.
Exit dispatch(Context& context);

// Where a command line's options end, found without obeying them. The words are those after the program's name.
struct CommandLineShape {
  size_t own_words = 0;  // If the line is not understood, only as many as surely are not operands.
  bool has_operands = false;
  bool measures_its_operands = false;  // No option names another target.
  bool asks_for_command_lines = false;
};
CommandLineShape find_shape(std::span<const std::string> words);

// For a command that leads to another. The words are those after the command's name.
Result<Exit> run_another(const CommandInfo& info, std::span<const std::string> words, Context& context);

}  // namespace sonde::commands
