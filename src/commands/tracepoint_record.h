// The base of the commands that are `record` with every hit of some tracepoints.
#pragma once
#include "commands/record_command.h"
#include "kernel/machine.h"

namespace sonde::commands {

class TracepointRecord : public RecordCommand {
 protected:
  // `name` is as in "sched:sched_switch".
  static Result<bool> has_tracepoint(kernel::Kernel& kernel, std::string name) {
    const std::string tracefs = SONDE_TRY(kernel::find_tracefs(kernel));
    std::ranges::replace(name, ':', '/');
    return kernel.read_file(tracefs + "/events/" + name + "/id").has_value();
  }

  // They come before those of -e.
  void request_tracepoints(std::span<const std::string> names) {
    constexpr size_t ring_bytes = 4 << 20;  // These events come in bursts.
    capture::SessionOptions& session = settings().session;
    std::vector<events::EventRequest> requests;
    requests.reserve(names.size());
    for (const std::string& name : names) requests.push_back({name});
    session.selection.requests.insert(session.selection.requests.begin(), requests.begin(), requests.end());
    if (!session.ring_bytes) session.ring_bytes = ring_bytes;
  }
};

}  // namespace sonde::commands
