// The threads of a recording: `report --tasks`, `--mmaps` and `-T`.
#pragma once
#include <map>

#include "base/output.h"
#include "resolve/machine.h"

namespace sonde::features {

// As a tree by parent, and with each process's last mappings if asked.
void print_tasks(Output& out, const resolve::Machine& machine, bool with_mappings);

// By process and thread, each event's count.
using ThreadCounts = std::map<std::pair<int32_t, int32_t>, std::map<uint32_t, uint64_t>>;
void print_thread_counts(Output& out, const ThreadCounts& counts, const perfdata::EventTable& events);

}  // namespace sonde::features
