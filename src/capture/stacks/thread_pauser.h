// Whole stacks without privileges. Each thread gets a timer of its own that signals it after so much CPU time. As its
// tracer we see it stop for the signal, read its stack, and let it go on without the signal.
#pragma once
#include <atomic>
#include <future>
#include <map>
#include <thread>

#include "capture/stacks/deep_stacks.h"
#include "capture/targets/target.h"
#include "runtimes/process_table.h"

namespace sonde::capture {

class ThreadPauser {
 public:
  struct Pause {
    DeepStacks::Moment moment;
    int32_t pid = 0;
    perfdata::Registers::Abi abi = perfdata::Registers::bits64;
    std::array<uint64_t, 64> registers{};  // By the numbers that samples use.
    DeepStacks::Stack stack;
  };
  struct Settings {
    std::vector<Task> tasks;
    bool follows_children = true;
    int own_child = 0;  // Whose exit status is for another thread to take.
    uint64_t period_ns = 0;
  };

  ThreadPauser(kernel::Kernel& kernel, DeepStacks& stacks, const runtimes::ProcessTable& runtimes, Settings settings)
      : kernel_(kernel), stacks_(stacks), runtimes_(runtimes), settings_(std::move(settings)) {}
  ThreadPauser(const ThreadPauser&) = delete;
  ThreadPauser& operator=(const ThreadPauser&) = delete;
  ~ThreadPauser() { stop(); }

  Result<> start();
  void stop();  // The threads run on, untraced.
  void set_sampling(bool on) { is_sampling_ = on; }
  bool has_pause_of(int32_t tid);                // Yet to be taken.
  std::vector<Pause> take_until(uint64_t time);  // By CLOCK_MONOTONIC.

 private:
  struct Traced {
    int32_t pid = 0;
    UniqueFd timer;
  };

  void trace(std::promise<Result<>> started);
  Result<> seize_all();
  void follow(int32_t tid);
  void handle_stop(int32_t tid, int status);
  bool is_own_signal(int32_t tid, const Traced& traced) const;
  void look_at(int32_t tid, const Traced& traced);

  kernel::Kernel& kernel_;
  DeepStacks& stacks_;
  const runtimes::ProcessTable& runtimes_;
  Settings settings_;
  std::atomic<bool> is_sampling_ = false, is_stopping_ = false, has_stopped_ = false;
  std::map<int32_t, Traced> traced_;
  std::mutex mutex_;
  std::vector<Pause> pauses_;
  std::thread thread_;  // ptrace ties a thread to the one thread that seized it.
};

}  // namespace sonde::capture
