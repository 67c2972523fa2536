// Threads that share a list of tasks. The calling thread is one of the workers.
#pragma once
#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace sonde {

// For a wait that is likely to be short: gives way to other threads until `is_over()`, or for a third of a millisecond.
// Sleeping would leave this CPU idle, while the thread that is waited for may be queued on a busy one.
void yield_briefly_until(const std::function<bool()>& is_over);

class WorkerPool {
 public:
  // `worker` is below size(), and no two tasks run with the same one at once, so it can index per-thread state.
  using Task = std::function<void(size_t index, size_t worker)>;

  // SONDE_THREADS if it is set, else the number of CPUs that this process may use, within a limit.
  static size_t default_size();

  explicit WorkerPool(size_t size = default_size()) : size_(size) {}
  ~WorkerPool();

  size_t size() const { return size_; }

  // Runs the task for each index below `count`, starting them in order, and waits for all. Not reentrant.
  void for_each(size_t count, const Task& task);

  // For many small tasks, which are handed out in runs.
  template <typename Small>
  void for_each_of(size_t count, Small task) {
    constexpr size_t run = 256;
    for_each((count + run - 1) / run, [&](size_t index, size_t) {
      for (size_t i = index * run; i < std::min(count, (index + 1) * run); ++i) task(i);
    });
  }

  // As for_each, and then `finish` on the same worker, for one index at a time and in order.
  void for_each_in_order(size_t count, const Task& task, const Task& finish);

 private:
  void serve(size_t worker);
  void take_tasks(size_t worker);

  size_t size_;
  std::vector<std::thread> threads_;  // Started when there is first work for them.
  std::mutex mutex_;
  std::condition_variable changed_;
  const Task* task_ = nullptr;
  size_t count_ = 0;
  std::atomic<size_t> next_ = 0;
  size_t busy_ = 0;
  bool stopping_ = false;
};

}  // namespace sonde
