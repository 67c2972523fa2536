// The command that is being measured. It gets the environment, limits, descriptors and signal settings that it would
// have had alone.
#pragma once
#include <sys/resource.h>

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/file.h"
#include "base/notes.h"
#include "base/result.h"
#include "capture/targets/supervisor.h"

namespace sonde::capture {

struct WorkloadOptions {
  std::map<std::string, std::string> environment;  // Set on top of ours.
  bool output_to_stderr = false;                   // For when our standard output carries a recording.
};

class Workload {
 public:
  // The process exists, so events can be opened on it, but it has not yet run the command.
  static Result<std::unique_ptr<Workload>> start_held(std::span<const std::string> command, Supervisor& supervisor,
                                                      const WorkloadOptions& options = {});
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;
  ~Workload() { terminate(); }  // NOLINT(bugprone-exception-escape): its format strings are checked when compiled.

  int pid() const { return pid_; }

  // Lets it run the command, and waits until exec has succeeded or failed.
  Result<> release();

  bool has_ended();
  // Ends it, and waits for that. One that may have got our stop signal too is left to clean up first; otherwise it
  // gets SIGTERM, and SIGKILL if the user insists. The processes that it had started and leaves behind then get the
  // same signal.
  void terminate();

  // Once it has ended.
  int exit_status() const;   // 128 plus the signal, if one killed it.
  int fatal_signal() const;  // 0 if it exited.
  void note_fatal_signal(Notes& notes) const;
  const rusage& usage() const { return usage_; }

 private:
  Workload(Supervisor& supervisor, std::string program) : supervisor_(supervisor), program_(std::move(program)) {}
  Supervisor::Wake let_it_handle_stop_signal();
  Supervisor::Wake wait_past_repeats(std::optional<Supervisor::Clock::time_point> deadline = {});

  Supervisor& supervisor_;
  std::string program_;
  int pid_ = 0;
  UniqueFd gate_;  // A byte releases the child, and it answers with an errno if exec fails.
  std::optional<int> wait_status_;
  rusage usage_{};
  Supervisor::Clock::time_point repeats_until_;
};

}  // namespace sonde::capture
