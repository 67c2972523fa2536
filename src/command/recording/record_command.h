// `record`, and the base of the commands that are `record` with events of their own.
#pragma once
#include <chrono>

#include "command/command.h"
#include "command/recording/stack_sampling.h"

namespace sonde::command {

struct RecordOptions {
  struct Switching {
    bool is_on = false;
    std::chrono::milliseconds interval{};  // 0 for none, as in the next two.
    uint64_t bytes = 0;
    uint32_t max_files = 0;
  };

  capture::TargetOptions target;
  capture::SessionOptions session;
  std::optional<std::string> output;
  int compression_level = 0;
  StackSampling stacks;
  // Sampling is switched on and off in turn at these times from the start. Empty for on throughout.
  std::vector<std::chrono::milliseconds> switch_times;
  bool no_build_ids = false;
  bool no_build_id_cache = false;
  bool all_build_ids = false;
  bool latency = false;
  bool jit = false;
  bool dry_run = false;
  bool off_cpu = false;
  bool command_lines = false;

  Switching switching;
  bool stamps_names = false;
  uint64_t max_bytes = 0;
  bool overwrite = false;
  std::string control;
  bool waits_for_control = false;  // -D -1.
};

// --switch-output, --switch-max-files, --timestamp-filename, --max-size, --overwrite and --control.
cli::OptionTable series_options(RecordOptions& options);
Result<> settle_series_options(RecordOptions& options);

class RecordCommand : public Command {
 public:
  cli::OptionTable options() override;
  cli::OptionTable config_keys() override;
  Result<Exit> run(std::span<const std::string> command, Context& context) override;

 protected:
  RecordOptions& settings() { return options_; }

 private:
  RecordOptions options_;
};

}  // namespace sonde::command
