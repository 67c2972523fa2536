// Threads or processes that all begin at one signal, so that making them is no part of what is timed.
#pragma once
#include <atomic>
#include <functional>
#include <thread>

#include "base/file.h"

namespace sonde::features {

constexpr uint32_t most_bench_threads = 1 << 15;

// Those that this process may use.
std::vector<int> allowed_cpus();

class Crew {
 public:
  enum class Kind { threads, processes };
  using Work = std::function<int()>;  // Returns 0, or an errno.

  explicit Crew(Kind kind = Kind::threads);
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew();  // Members that have not begun never do.

  Result<> add(const Work& work);
  // Each has a CPU of its own, as far as there are enough.
  Result<> add_pinned(const Work& work);
  void wait_until_ready();
  void begin();
  Result<> join();

  // Begins, waits so long, sets `is_over`, calls `rouse` and joins. Returns the time that the members had.
  Result<double> run_for(uint32_t seconds, std::atomic<bool>& is_over, const std::function<void()>& rouse = {});

 private:
  int serve(const Work& work) const;
  int wait_for_members();

  Kind kind_;
  std::vector<int> cpus_ = allowed_cpus();
  UniqueFd ready_, begun_, dismissed_;
  uint64_t unready_ = 0;
  std::vector<std::thread> threads_;
  std::vector<pid_t> processes_;
  std::atomic<int> error_ = 0;
};

}  // namespace sonde::features
