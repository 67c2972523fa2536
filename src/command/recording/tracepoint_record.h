// The base of the commands that are `record` with every hit of some tracepoints.
#pragma once
#include "capture/targets/joined_cgroups.h"
#include "command/recording/record_command.h"

namespace sonde::command {

class TracepointRecord : public RecordCommand {
 protected:
  // They come before those of -e.
  void request_tracepoints(std::span<const std::string> names) {
    constexpr size_t ring_bytes = 4 << 20;  // These events come in bursts.
    capture::SessionOptions& session = settings().session;
    std::vector<events::EventRequest> requests;
    requests.reserve(names.size());
    for (const std::string& name : names) requests.push_back({name});
    session.selection.requests.insert(session.selection.requests.begin(), requests.begin(), requests.end());
    if (!session.ring_bytes) session.ring_bytes = ring_bytes;
    capture::join_cgroups(settings().target);
  }
};

}  // namespace sonde::command
