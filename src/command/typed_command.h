// The command line that made a recording. Its workload's arguments can hold passwords, so they are kept and shown only
// under --cmdline.
#pragma once
#include "command/command.h"

namespace sonde::command {

// Our own, which ends in `workload`, up to that program's name.
std::vector<std::string> typed_without_arguments(const Context& context, std::span<const std::string> workload);

// One from a recording's header, which may be perf's.
class TypedCommand {
 public:
  // Leaves out the arguments, unless the reader wants them or the command itself has --cmdline.
  TypedCommand(const CommandCatalog& catalog, std::vector<std::string> words, bool are_arguments_wanted);

  bool has_arguments() const { return has_arguments_; }
  const std::vector<std::string>& words() const { return words_; }
  // The workload, if that is what was recorded, or else all the words. Empty if there are none.
  std::string title() const;

 private:
  std::vector<std::string> words_;
  bool has_arguments_;
  size_t title_start_ = 0;
};

}  // namespace sonde::command
