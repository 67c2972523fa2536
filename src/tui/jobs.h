// Slow work, done one piece at a time on another thread, so that the screen goes on answering.
#pragma once
#include <deque>
#include <functional>
#include <future>
#include <string>
#include <thread>

namespace sonde::tui {

class Jobs {
 public:
  using Finish = std::function<void()>;  // Runs on the thread that calls `collect`.
  using Work = std::function<Finish()>;

  // `wake` is called, on the other thread, when there is something to collect.
  explicit Jobs(std::function<void()> wake) : wake_(std::move(wake)) {}

  // The user waits for a job that has a label.
  void add(std::string label, Work work);
  void collect();
  void finish_all();

  bool is_idle() const { return jobs_.empty(); }
  // The label of what the user waits for, or empty.
  std::string_view awaited() const;
  // Such jobs may still run, but nothing comes of them.
  void abandon_awaited();

 private:
  struct Job {
    std::string label;
    Work work;
    bool is_abandoned = false;
  };

  void start_next();

  std::function<void()> wake_;
  std::deque<Job> jobs_;  // The first is running, if there is a result to come.
  std::future<Finish> result_;
  std::jthread thread_;
};

}  // namespace sonde::tui
