// The command line of `script`.
#pragma once
#include "commands/input_options.h"
#include "output/script_formatter.h"

namespace sonde::commands {

struct ScriptOptions {
  InputOptions input;
  output::FieldChoice fields;
  output::ScriptStyle style;
  resolve::FilterOptions filter;
  bool hide_stacks = false;
  bool relative_time = false;
  bool delta_time = false;
  bool header = false;
  bool header_only = false;
  bool extended_header = false;
  bool show_rounds = false;
  bool dump = false;

  cli::OptionTable table();
};

}  // namespace sonde::commands
