// The settings of `trace`, live or from a recording.
#pragma once
#include "capture/session.h"
#include "capture/trace_choice.h"
#include "commands/input_options.h"
#include "output/trace/tracer.h"

namespace sonde::commands {

struct TraceOptions {
  capture::TraceRequests requests;
  capture::TargetOptions target;
  InputOptions input;
  std::optional<std::string> output;
  std::optional<events::CallGraph> call_graph;
  std::optional<size_t> ring_bytes;
  output::TraceSettings settings;

  cli::OptionTable table();
  cli::OptionTable config_keys();
  // Works out what the options imply for each other.
  Result<> settle(bool has_command);

 private:
  cli::OptionTable event_options();
  cli::OptionTable line_options();
  cli::OptionTable stack_options();

  bool only_summary_ = false;
  std::optional<size_t> most_frames_;
};

}  // namespace sonde::commands
