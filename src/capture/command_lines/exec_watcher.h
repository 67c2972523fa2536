// Reads the command line of each program as soon as it starts. The kernel reports only a name of 15 bytes, and the
// recording's own rings are emptied too seldom for a process that lives for a millisecond. So this has a thread and
// small rings of its own, which wake it at every exec.
#pragma once
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include <absl/container/flat_hash_map.h>

#include "capture/rings/ring.h"

namespace sonde::capture {

class ExecWatcher {
 public:
  // Null if it cannot have its events or rings. `recorded` gives the clock.
  static std::unique_ptr<ExecWatcher> start(kernel::Kernel& kernel, const perfdata::Attr& recorded,
                                            events::Targets targets);
  ExecWatcher(const ExecWatcher&) = delete;
  ExecWatcher& operator=(const ExecWatcher&) = delete;
  ~ExecWatcher();

  // For the exec that the recording reports at `time`. Empty if the program was gone too soon.
  std::string take(int32_t pid, uint64_t time);
  bool has_untaken_exec(int32_t pid);

 private:
  using Clock = std::chrono::steady_clock;
  struct Exec {
    uint64_t time;
    Clock::time_point seen;
    std::string words;
  };

  explicit ExecWatcher(kernel::Kernel& kernel) : kernel_(kernel) {}
  void watch();
  void catch_up();
  void drain_rings();

  kernel::Kernel& kernel_;
  events::OpenedEvents opened_;
  perfdata::EventTable events_;
  Rings rings_;
  UniqueFd stop_;
  std::mutex mutex_;
  std::condition_variable has_read_;
  absl::flat_hash_map<int32_t, std::vector<Exec>> execs_;  // By pid, then time.
  absl::flat_hash_map<int32_t, uint64_t> unread_;          // The time of a pid's latest exec, until its words are in.
  Clock::time_point next_sweep_;
  std::thread thread_;
};

}  // namespace sonde::capture
