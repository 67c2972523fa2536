// Copies a recording in the order of time, and adds to it or shrinks it on the way.
#pragma once
#include "command/input_options.h"

namespace sonde::itrace {
class TraceSamples;
}

namespace sonde::command {

struct InjectOptions {
  InputOptions input;
  std::string output = "-";
  bool build_ids = false;
  bool all_build_ids = false;
  bool ids_in_mappings = false;
  std::vector<perfdata::BuildIdEntry> known_build_ids;  // These stand, whatever is at their paths.
  bool merges_sleeps = false;
  bool jit = false;
  bool convert_chains = false;
  bool hides_addresses = false;
  std::shared_ptr<itrace::TraceSamples> trace;  // If set, its samples take the place of the hardware trace.
  bool shows_progress = true;
  bool drops_arguments = false;  // The workload's in the header, and every process's command line.
  std::function<bool(perfdata::Record sample)> keeps_sample;  // If set, others are left out.
};

Result<> run_injection(const InjectOptions& options, Context& context);

}  // namespace sonde::command
