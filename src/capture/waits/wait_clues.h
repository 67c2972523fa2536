// What may have ended a wait whose wake-up the kernel did not report. Some kernels tell a thread's events only of what
// happens while that thread runs: not of a timer that fires meanwhile, and not of what a thread does as it exits.
#pragma once
#include <absl/container/flat_hash_map.h>

#include "perfdata/side_band.h"
#include "perfdata/wait_sample.h"

namespace sonde::capture {

class WaitClues {
 public:
  // For a timer that belongs to the whole process: a timerfd, an interval timer or a POSIX timer.
  void set_timer(int32_t pid, uint64_t timer, uint64_t deadline);
  void note_exit(const perfdata::TaskRecord& exit);

  // `deadline` is the wait's own timeout, or 0.
  perfdata::Waker explain(int32_t pid, uint64_t since, uint64_t end, uint64_t deadline) const;

 private:
  struct Timer {
    uint64_t address;
    uint64_t deadline;
  };
  struct Process {
    std::vector<Timer> timers;  // The one that was set last is last.
    perfdata::Waker last_exit;  // Of a thread or a child.
  };

  absl::flat_hash_map<int32_t, Process> processes_;
};

}  // namespace sonde::capture
