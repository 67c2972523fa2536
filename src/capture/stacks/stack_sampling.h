// How stacks are taken, by -g and --call-graph.
#pragma once
#include "capture/session.h"
#include "cli/options.h"

namespace sonde::capture {

class StackSampling {
 public:
  bool is_wanted = false;  // By -g.
  bool has_mode = false;   // By --call-graph, which overrides -g and has set the session already.

  // `own_key` is the command's other name for call-graph.record-mode.
  cli::OptionTable config_keys(std::string_view own_key);
  // For a plain -g. Unless the configuration names a way, stacks are copied and unwound at once.
  void apply(SessionOptions& session) const;

 private:
  std::optional<events::CallGraph> configured_;
  std::optional<uint32_t> stack_bytes_;
};

}  // namespace sonde::capture
