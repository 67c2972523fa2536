#include "features/sched/sched_history.h"

#include <cmath>

namespace sonde::features {

void StaySums::add_run(uint64_t nanoseconds) {
  ++count;
  run += nanoseconds;
  shortest = std::min(shortest, nanoseconds);
  longest = std::max(longest, nanoseconds);
  const double distance = static_cast<double>(nanoseconds) - mean;
  mean += distance / static_cast<double>(count);
  squares += distance * (static_cast<double>(nanoseconds) - mean);
}

double StaySums::relative_error() const {
  const auto size = static_cast<double>(count);
  return count < 2 || mean == 0 ? 0 : 100 * std::sqrt(squares / (size - 1) / size) / mean;
}

bool HistoryFilter::has_task(const SchedTask& task) const {
  return (pids.empty() || std::ranges::count(pids, task.pid)) && (tids.empty() || std::ranges::count(tids, task.tid));
}

std::optional<Stay> SchedHistory::add_switch(const SchedSwitch& event) {
  if (event.cpu >= cpus_.size()) cpus_.resize(event.cpu + 1);
  Cpu& cpu = cpus_[event.cpu];
  Record& record = event.running.is_idle() ? cpu.idle : tasks_[event.running];
  const std::optional<Stay> stay = measure(event, record, cpu);
  if (stay) {
    StaySums& sums = record.sums;
    sums.add_run(stay->run);
    sums.delay += stay->delay;
    (record.state == 'R' ? sums.preempted : record.state == 'D' ? sums.io_wait : sums.sleep) += stay->wait;
    if (filter_.idle_only) credit_idle_time(*stay, cpu);
  }
  if (filter_.idle_only) {
    cpu.before_idle = event.subject.is_idle() && filter_.has_task(event.running) ? &event.running : nullptr;
    cpu.stack_before_idle.assign(event.stack.begin(), event.stack.end());
  }
  const uint64_t end = stay ? stay->end : event.time;
  if (filter_.has_time(end)) {
    if (seen_.first == 0) seen_.first = end;
    seen_.last = end;
  }
  record.left = cpu.last_switch = event.time;
  record.ready = event.state == 'R' ? event.time : 0;
  record.migrated = 0;
  record.state = event.state;
  return stay;
}

std::optional<Stay> SchedHistory::measure(const SchedSwitch& event, const Record& record, const Cpu& cpu) const {
  const bool is_wanted =
      filter_.idle_only ? event.running.is_idle() && cpu.before_idle : filter_.has_task(event.running);
  if (!is_wanted || !filter_.has_cpu(event.cpu) || event.time < filter_.span.first) return std::nullopt;
  if (!filter_.priorities.empty() && !std::ranges::binary_search(filter_.priorities, event.priority))
    return std::nullopt;
  Stay stay{.end = std::min(event.time, filter_.span.last)};
  // Nothing says when the first task of each CPU came, nor one whose coming was lost.
  if (!event.came) return filter_.has_time(event.time) ? std::optional(stay) : std::nullopt;
  const uint64_t start = std::max(*event.came, filter_.span.first);
  if (start > stay.end) return std::nullopt;
  stay.run = stay.end - start;
  if (record.left > last_loss_ && record.left <= start) stay.wait = start - record.left;
  if (record.ready > last_loss_ && record.ready <= start) {
    stay.delay = start - record.ready;
    if (record.ready < record.migrated && record.migrated < start)
      stay.before_migration = record.migrated - record.ready;
  }
  return stay;
}

void SchedHistory::credit_idle_time(const Stay& stay, Cpu& cpu) {
  tasks_[*cpu.before_idle].sums.add_run(stay.run);
  IdleSum& sum = cpu.idle_by_stack[cpu.stack_before_idle];
  sum.time += stay.run;
  ++sum.count;
}

bool SchedHistory::passes(const SchedEvent& event) const {
  return filter_.has_time(event.time) && (filter_.has_task(event.running) || filter_.has_task(event.subject));
}

bool SchedHistory::add_wakeup(const SchedEvent& event) {
  Record& record = tasks_[event.subject];
  if (record.ready <= last_loss_) record.ready = event.time;
  return passes(event);
}

bool SchedHistory::add_migration(const SchedEvent& event) {
  Record& record = tasks_[event.subject];
  record.migrated = event.time;
  record.sums.migrations += filter_.has_time(event.time);
  return passes(event) && filter_.has_cpu(event.cpu);
}

}  // namespace sonde::features
