#include "support/abilities.h"

#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "base/file.h"

namespace sonde::testing {
namespace {

bool opens_clock(bool with_kernel) {
  perf_event_attr attr{};
  attr.size = sizeof attr;
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = PERF_COUNT_SW_CPU_CLOCK;
  attr.exclude_kernel = !with_kernel;
  return UniqueFd(static_cast<int>(::syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0))).get() >= 0;
}

}  // namespace

bool may_open_events() { return opens_clock(false); }
bool may_sample_kernel() { return opens_clock(true); }

bool may_use_tracepoints() {
  return may_sample_kernel() && ::access("/sys/kernel/tracing/events/sched/sched_switch/id", R_OK) == 0;
}

bool may_add_uprobes() { return may_sample_kernel() && ::access("/sys/kernel/tracing/uprobe_events", W_OK) == 0; }

bool may_use_bpf() {
  bpf_attr attr{};
  return ::syscall(SYS_bpf, BPF_PROG_GET_NEXT_ID, &attr, sizeof attr) == 0 || errno == ENOENT;
}

}  // namespace sonde::testing
