// A command is an option table and a function that wires the other folders together.
#pragma once
#include <algorithm>
#include <memory>
#include <span>
#include <string>

#include "base/notes.h"
#include "base/output.h"
#include "base/result.h"
#include "cli/exit.h"
#include "cli/options.h"
#include "cli/pager.h"
#include "kernel/kernel.h"

namespace sonde {

struct CommandCatalog;

// The world outside a command. Tests run whole commands in-process by supplying their own.
struct Context {
  Output& out;
  Output& err;  // Standard error, for output that belongs there. Messages go to `notes`.
  Notes& notes;
  kernel::Kernel& kernel;
  const CommandCatalog& catalog;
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
  std::unique_ptr<Command> (*make)(const CommandCatalog&);
  cli::Operands operand_place = cli::Operands::anywhere;
  bool runs_own_subcommands = false;  // Its options, where they stand before a subcommand, are not that subcommand's.
};

template <typename T>
std::unique_ptr<Command> make_command(const CommandCatalog&) {
  return std::make_unique<T>();
}

// The commands that exist. Features reach each other only through this, by name.
struct CommandCatalog {
  // It must exist.
  std::unique_ptr<Command> make(std::string_view name) const {
    return (*std::ranges::find(commands, name, &CommandInfo::name))->make(*this);
  }

  std::span<const CommandInfo* const> commands;  // In the order that help lists them.
};

// For a family's subcommand that is `script` under another name.
inline std::unique_ptr<Command> make_script_command(const CommandCatalog& catalog) { return catalog.make("script"); }

}  // namespace sonde
