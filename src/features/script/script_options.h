// The command line of `script`.
#pragma once
#include "command/input_options.h"
#include "features/script/script_formatter.h"

namespace sonde::features {

struct ScriptOptions {
  command::InputOptions input;
  FieldChoice fields;
  ScriptStyle style;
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

}  // namespace sonde::features
