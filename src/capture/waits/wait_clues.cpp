#include "capture/waits/wait_clues.h"

#include <algorithm>

namespace sonde::capture {
namespace {

constexpr size_t max_process_timers = 32;
// How long a thread may take to get a CPU after the timer, and a process to free its memory after its EXIT.
constexpr uint64_t longest_timer_delay_ns = 20'000'000;
constexpr uint64_t longest_exit_ns = 500'000'000;

}  // namespace

void WaitClues::set_timer(int32_t pid, uint64_t timer, uint64_t deadline) {
  std::vector<Timer>& timers = processes_[pid].timers;
  std::erase_if(timers, [&](const Timer& known) { return known.address == timer; });
  if (timers.size() == max_process_timers) timers.erase(timers.begin());
  timers.push_back({timer, deadline});
}

void WaitClues::note_exit(const perfdata::TaskRecord& exit) {
  const bool is_process = exit.pid == exit.tid;
  Process& relative = processes_[is_process ? exit.parent_pid : exit.pid];
  relative.last_exit = {perfdata::Waker::Kind::outside, exit.pid, exit.tid, exit.time};
  if (is_process) processes_.erase(exit.pid);
}

perfdata::Waker WaitClues::explain(int32_t pid, uint64_t since, uint64_t end, uint64_t deadline) const {
  using Kind = perfdata::Waker::Kind;
  if (deadline != 0 && deadline <= end) return {.kind = Kind::timer, .time = deadline};
  const auto found = processes_.find(pid);
  if (found == processes_.end()) return {Kind::outside};
  for (const Timer& timer : found->second.timers) {
    if (since <= timer.deadline && timer.deadline <= end && end - timer.deadline < longest_timer_delay_ns)
      return {.kind = Kind::timer, .time = timer.deadline};
  }
  // The wait may have begun while the other was already on its way out.
  const perfdata::Waker& exit = found->second.last_exit;
  const bool is_recent = end - exit.time < longest_exit_ns && exit.time + longest_timer_delay_ns >= since;
  return exit.kind == Kind::outside && is_recent ? exit : perfdata::Waker{Kind::outside};
}

}  // namespace sonde::capture
