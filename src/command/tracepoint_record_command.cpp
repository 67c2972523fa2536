#include "command/tracepoint_record_command.h"

#include "kernel/machine.h"

namespace sonde::command {

Result<Exit> TracepointRecordCommand::record(std::vector<std::string> names, bool with_stacks,
                                             std::span<const std::string> command, Context& context) {
  std::vector<std::string> present;
  for (const std::string& name : names) {
    if (SONDE_TRY(kernel::has_tracepoint(context.kernel, name))) present.push_back(name);
  }
  if (present.empty()) return fail("cannot record " + names.front(), "this kernel has no such tracepoint");
  request_tracepoints(present);
  capture::RecordOptions& options = settings();
  if (with_stacks && !options.stacks.has_mode) options.session.sampling.call_graph = {events::CallGraph::Mode::fp};
  if (!options.target.names_tasks() && !options.target.cpus) options.target.all_cpus = true;
  return RecordCommand::run(command, context);
}

}  // namespace sonde::command
