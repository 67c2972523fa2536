// One run of the kernel's function tracer. Whatever it changes in tracefs is put back when it ends.
#pragma once
#include "capture/targets/target.h"
#include "command/command.h"

namespace sonde::features {

struct TracerPlan {
  bool is_graph = true;
  // Files below tracefs, and their lines. A function's name may hold wildcards.
  std::map<std::string, std::vector<std::string>> settings;
  capture::TargetOptions target;
  uint32_t delay_ms = 0;
  bool has_heading = false;  // The text begins with the kernel's names for its columns.
};

// Gives the text to `take`, in whole lines, until the command or the target ends, Ctrl-C, or `take` returns false.
Result<Exit> run_tracer(TracerPlan plan, std::span<const std::string> command, Context& context,
                        const std::function<bool(std::string_view lines)>& take);

// As tracing_cpumask has it: "1,00000003".
std::string tracer_cpu_mask(std::span<const int> cpus);

}  // namespace sonde::features
