// Takes over the signals that end a measurement, and waits for them, for the workload or for a time.
#pragma once
#include <poll.h>
#include <sys/resource.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <memory>
#include <optional>
#include <span>

#include "base/file.h"
#include "base/result.h"

namespace sonde::capture {

class Workload;

// Make it before any thread starts and before any limit is raised: it remembers what this process inherited, for the
// workload's sake. While it lives, a closed pipe or a file size limit fails a write instead of ending the process.
class Supervisor {
 public:
  using Clock = std::chrono::steady_clock;
  enum class Wake { stop_signal, workload_ended, descriptor, deadline };

  static Result<std::unique_ptr<Supervisor>> start();
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();

  // `workload` may be null. After Wake::descriptor, see the `revents` of `watched`. Each signal wakes once.
  Wake wait(Workload* workload, std::optional<Clock::time_point> deadline = {}, std::span<pollfd> watched = {});

  // The SIGINT, SIGTERM or SIGHUP that wait() has met, or 0. The command should finish its output and die of it.
  int stop_signal() const { return stop_signal_; }

  // Of the latest of them. The terminal and timeout(1) signal our whole process group; of others nothing tells.
  enum class Sender { terminal, timeout, other };
  Sender sender() const { return sender_; }

  // From any thread: whether such a signal has come, even if wait() has not met it yet.
  bool is_asked_to_stop() const;

  // For a forked child: puts back the inherited signal settings and limits.
  void restore_inheritance() const;

 private:
  Supervisor() = default;
  bool take_signals();

  UniqueFd signals_;
  std::atomic<int> stop_signal_ = 0;
  Sender sender_ = Sender::other;
  sigset_t inherited_mask_{};
  struct sigaction inherited_child_action_{};
  rlimit inherited_files_{};
  rlimit inherited_locked_memory_{};
};

}  // namespace sonde::capture
