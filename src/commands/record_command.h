// `record`, and the base of the commands that are `record` with events of their own.
#pragma once
#include <chrono>

#include "capture/session.h"
#include "commands/command.h"

namespace sonde::commands {

struct RecordOptions {
  capture::TargetOptions target;
  capture::SessionOptions session;
  std::optional<std::string> output;
  int compression_level = 0;
  bool wants_stacks = false;  // -g, which --call-graph overrides.
  bool has_call_graph_mode = false;
  // Sampling is switched on and off in turn at these times from the start. Empty for on throughout.
  std::vector<std::chrono::milliseconds> switch_times;
  std::string drain_threads;  // What each thread serves, or empty.
  bool no_build_ids = false;
  bool no_build_id_cache = false;
  bool all_build_ids = false;
  bool latency = false;
  bool jit = false;
  bool dry_run = false;
};

class RecordCommand : public Command {
 public:
  cli::OptionTable options() override;
  Result<Exit> run(std::span<const std::string> command, Context& context) override;

 protected:
  RecordOptions& settings() { return options_; }

 private:
  RecordOptions options_;
};

}  // namespace sonde::commands
