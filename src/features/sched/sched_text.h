// The tables that end `sched latency` and `sched timehist`, and the pieces that the scheduler's views share.
#pragma once
#include "base/output.h"
#include "features/sched/sched_history.h"
#include "features/sched/sched_latency.h"

namespace sonde::features {

// "12.000345" and "0.345": cut, not rounded, as in perf.
std::string seconds_text(uint64_t nanoseconds);
std::string milliseconds_text(uint64_t nanoseconds);
// "name[tid]", or "name[tid/pid]" for a thread that is not its process's first.
std::string task_label(const SchedTask& task);
// "callee <- caller", without the scheduler's own functions.
std::string switch_stack_text(std::span<const resolve::FrameId> stack, const resolve::FrameTable& frames);

void print_latencies(Output& out, std::span<const LatencyRow> rows, uint64_t broken_switches, uint64_t wakeups);

void print_history_summary(Output& out, const SchedHistory& history, const SchedReader& reader,
                           const resolve::FrameTable& frames, bool by_state);

}  // namespace sonde::features
