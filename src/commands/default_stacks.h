// What a plain -g records, in `record` and `top`.
#pragma once
#include "capture/session.h"
#include "cli/options.h"

namespace sonde::commands {

class DefaultStacks {
 public:
  // `own_key` is the command's other name for call-graph.record-mode.
  cli::OptionTable config_keys(std::string_view own_key);
  // Unless the configuration names a way, stacks are copied and unwound at once.
  void apply(capture::SessionOptions& session) const;

 private:
  std::optional<events::CallGraph> configured_;
  std::optional<uint32_t> stack_bytes_;
};

}  // namespace sonde::commands
