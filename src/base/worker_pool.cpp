#include "base/worker_pool.h"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "base/text.h"

namespace sonde {

void yield_briefly_until(const std::function<bool()>& is_over) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + std::chrono::microseconds(330);
  while (!is_over() && Clock::now() < end) std::this_thread::yield();
}

size_t WorkerPool::default_size() {
  // Past this, reading and writing are the limit, and more workers only cost memory.
  constexpr int most_useful = 32;
  if (const char* setting = std::getenv("SONDE_THREADS")) {
    if (const auto size = parse_unsigned(trim(setting))) return std::clamp<size_t>(*size, 1, 256);
  }
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return most_useful;  // More CPUs than the set holds.
  return std::min(CPU_COUNT(&allowed), most_useful);
}

WorkerPool::~WorkerPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void WorkerPool::for_each(size_t count, const Task& task) {
  while (threads_.size() + 1 < std::min(size_, count)) {
    threads_.emplace_back([this, worker = threads_.size() + 1] { serve(worker); });
  }
  std::unique_lock lock(mutex_);
  task_ = &task;
  count_ = count;
  next_ = 0;
  lock.unlock();
  if (count > 1) changed_.notify_all();

  take_tasks(0);
  lock.lock();
  changed_.wait(lock, [&] { return busy_ == 0; });
  task_ = nullptr;
}

void WorkerPool::for_each_in_order(size_t count, const Task& task, const Task& finish) {
  std::atomic<uint32_t> turn = 0;
  for_each(count, [&](size_t index, size_t worker) {
    task(index, worker);
    yield_briefly_until([&] { return turn == static_cast<uint32_t>(index); });
    for (uint32_t now = turn; now != static_cast<uint32_t>(index); now = turn) turn.wait(now);
    finish(index, worker);
    ++turn;
    turn.notify_all();
  });
}

void WorkerPool::serve(size_t worker) {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopping_ || (task_ && next_ < count_); });
    if (stopping_) return;
    ++busy_;
    lock.unlock();
    take_tasks(worker);
    lock.lock();
    if (--busy_ == 0) changed_.notify_all();
  }
}

void WorkerPool::take_tasks(size_t worker) {
  for (size_t index = next_++; index < count_; index = next_++) (*task_)(index, worker);
}

}  // namespace sonde
