// The options of `record`, which is also the base of the commands that record events of their own.
#pragma once
#include "capture/recorder.h"
#include "command/command.h"
#include "command/record_adjustments.h"

namespace sonde::command {

capture::Host host_of(Context& context);

class RecordCommand : public Command {
 public:
  cli::OptionTable options() override;
  cli::OptionTable config_keys() override;
  Result<Exit> run(std::span<const std::string> command, Context& context) override;

  capture::RecordOptions& settings() { return options_; }

 protected:
  // Every hit of these is recorded. They come before the events of -e.
  void request_tracepoints(std::span<const std::string> names);

 private:
  RecordAdjustments adjustments_;
  capture::RecordOptions options_;
};

}  // namespace sonde::command
