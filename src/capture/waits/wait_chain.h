// Who held up each stretch of a wait. The thread that ends a wait may have been waiting itself until a moment before:
// when a lock is let go, each thread in its queue wakes the next.
#pragma once
#include <memory>

#include <absl/container/flat_hash_map.h>

#include "perfdata/side_band.h"
#include "perfdata/wait_sample.h"

namespace sonde::capture {

// A waker, as the waits that are charged to it share it.
struct Blame {
  perfdata::WaitPart::Thread thread;  // Only one that is followed.
  Bytes encoded;
};

struct BlamedPart {
  uint64_t until = 0;
  std::shared_ptr<const Blame> blame;
  perfdata::WaitPart::Thread held_up_by;
};

// What a thread waits for, as far as its stack and registers tell.
struct WaitSite {
  // `argument` is the first of the system call.
  static WaitSite of(std::span<const uint64_t> user_frames, uint64_t argument);
  bool is_same(const WaitSite& other) const;

  uint64_t stack = 0;  // A hash. 0 if unknown, as is the next.
  uint64_t word = 0;   // The address of a futex, if it is one.
};

// One thread's latest sleep at each of a few places. Its sleep at a lock is thus still known when it lets go, however
// often it slept meanwhile.
class RecentSleeps {
 public:
  // `parts` cover all of the sleep. One without a blame, as of a timer, is nobody else's doing.
  void add(WaitSite place, uint64_t since, std::vector<BlamedPart> parts);

  // For when this thread, as `own`, wakes `woken`, which has waited at `place` from `since`: the stretches of that wait
  // that are not simply this thread's doing, and any before them.
  std::vector<BlamedPart> pass_on(const std::shared_ptr<const Blame>& own, int32_t woken, WaitSite place,
                                  uint64_t since) const;

 private:
  struct Sleep {
    WaitSite place;
    uint64_t since = 0;
    std::vector<BlamedPart> parts;
  };

  std::vector<Sleep> sleeps_;  // The latest last.
};

// What may have ended a wait whose wake-up the kernel did not report. Some kernels tell a thread's events only of what
// happens while that thread runs: not of a timer that fires meanwhile, and not of what a thread does as it exits.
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
