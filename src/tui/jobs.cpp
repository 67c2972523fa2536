#include "tui/jobs.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace sonde::tui {

void Jobs::add(std::string label, Work work) {
  jobs_.push_back({std::move(label), std::move(work)});
  start_next();
}

void Jobs::start_next() {
  if (result_.valid() || jobs_.empty()) return;
  std::packaged_task<Finish()> task(std::move(jobs_.front().work));
  result_ = task.get_future();
  thread_ = std::jthread([this, task = std::move(task)]() mutable {
    task();
    wake_();
  });
}

void Jobs::collect() {
  if (!result_.valid() || result_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
  const Finish finish = std::exchange(result_, {}).get();
  const bool is_wanted = !jobs_.front().is_abandoned;
  jobs_.pop_front();
  if (is_wanted) finish();
  start_next();
}

void Jobs::finish_all() {
  while (result_.valid()) {
    result_.wait();
    collect();
  }
}

std::string_view Jobs::awaited() const {
  const auto found =
      std::ranges::find_if(jobs_, [](const Job& job) { return !job.label.empty() && !job.is_abandoned; });
  return found == jobs_.end() ? std::string_view() : found->label;
}

void Jobs::abandon_awaited() {
  for (Job& job : jobs_) job.is_abandoned |= !job.label.empty();
}

}  // namespace sonde::tui
