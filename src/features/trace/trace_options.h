// The settings of `trace`, live or from a recording.
#pragma once
#include "capture/session.h"
#include "command/input_options.h"
#include "features/trace/trace_choice.h"
#include "features/trace/tracer.h"

namespace sonde::features {

struct TraceOptions {
  TraceRequests requests;
  capture::TargetOptions target;
  command::InputOptions input;
  std::optional<std::string> output;
  std::optional<events::CallGraph> call_graph;
  std::optional<size_t> ring_bytes;
  uint32_t delay_ms = 0;
  TraceSettings settings;

  cli::OptionTable table();
  cli::OptionTable config_keys();
  // Works out what the options imply for each other.
  Result<> settle(bool has_command);

 private:
  cli::OptionTable event_options();
  cli::OptionTable line_options();
  cli::OptionTable stack_options();

  bool only_summary_ = false;
  std::optional<size_t> max_frames_;
};

}  // namespace sonde::features
