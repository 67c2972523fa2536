// Follows a few tracepoints as they fire, without a file.
#pragma once
#include <chrono>

#include "capture/targets/target.h"
#include "command/command.h"
#include "profile/tracepoint_pass.h"

namespace sonde::command {

// Its functions are never called at the same time.
struct TracepointWatch {
  std::vector<std::string> names;  // As -e takes them.
  capture::TargetOptions target;
  std::function<Result<>(profile::TracepointPass&, const perfdata::EventTable&)> listen;  // Before the start.
  std::function<void()> show;  // At the end, and after each interval if there is one.
  std::optional<std::chrono::seconds> interval;
};

// Until the command or the target ends, or Ctrl-C.
Result<Exit> watch_tracepoints(const TracepointWatch& watch, std::span<const std::string> command, Context& context);

}  // namespace sonde::command
