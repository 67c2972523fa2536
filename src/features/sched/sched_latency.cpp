#include "features/sched/sched_latency.h"

#include <map>

namespace sonde::features {
namespace {

void add_latencies(LatencyRow& sum, const LatencyRow& more) {
  sum.runtime += more.runtime;
  sum.delays += more.delays;
  sum.total_delay += more.total_delay;
  if (more.longest_delay <= sum.longest_delay) return;
  sum.longest_delay = more.longest_delay;
  sum.longest_start = more.longest_start;
}

uint64_t latency_rank(const LatencyRow& row, LatencyKey key) {
  const uint64_t ranks[] = {row.mean_delay(), row.longest_delay, row.delays, row.runtime,
                            static_cast<uint64_t>(row.tid)};
  return ranks[static_cast<size_t>(key)];
}

}  // namespace

// As in perf, a task that is first seen running has been ready since then.
SchedLatency::Progress& SchedLatency::progress_of(const SchedTask& task, uint64_t time) {
  Progress& progress = progress_[task];
  if (progress.state == Progress::State::unseen) progress = {Progress::State::ready, time};
  return progress;
}

void SchedLatency::switched(const SchedSwitch& event) {
  Progress& leaving = progress_[event.running];
  leaving.state = event.state == 'R' ? Progress::State::ready : Progress::State::asleep;
  leaving.ready_since = event.time;
  leaving.was_seen_running = true;
  if (event.came && cpu_.value_or(event.cpu) == event.cpu)
    leaving.stayed += event.time - std::min(event.time, *event.came);
  arrived(event, false);
}

void SchedLatency::arrived(const SchedEvent& event, bool) {
  Progress& coming = progress_of(event.subject, event.time);
  if (coming.state != Progress::State::ready) return;
  coming.state = Progress::State::running;
  if (coming.ready_since < last_loss_ || cpu_.value_or(event.cpu) != event.cpu) return;
  const uint64_t delay = event.time - std::min(event.time, coming.ready_since);
  add_latencies(coming.sums,
                {.delays = 1, .total_delay = delay, .longest_delay = delay, .longest_start = coming.ready_since});
}

void SchedLatency::woke(const SchedEvent& event) {
  Progress& progress = progress_[event.subject];
  if (progress.state != Progress::State::unseen && progress.state != Progress::State::asleep) return;
  progress.state = Progress::State::ready;
  progress.ready_since = event.time;
  ++wakeups_;
}

void SchedLatency::ran(const SchedEvent& event, uint64_t nanoseconds) {
  Progress& progress = progress_of(event.subject, event.time);
  progress.was_seen_running |= &event.running == &event.subject;
  if (cpu_.value_or(event.cpu) == event.cpu) progress.sums.runtime += nanoseconds;
}

std::vector<LatencyRow> SchedLatency::rows(const SchedReader& reader, bool by_name,
                                           std::span<const LatencyKey> order) const {
  const std::deque<SchedTask>& tasks = reader.tasks();
  const bool is_partial = reader.follows_chosen_tasks();
  std::vector<LatencyRow> rows;
  std::map<std::string_view, size_t> places;
  for (size_t i = 0; i < progress_.all().size(); ++i) {
    const Progress& progress = progress_.all()[i];
    if (progress.state == Progress::State::unseen || tasks[i].is_idle()) continue;
    // Of a task that was not chosen, a wakeup and a switch that were both seen need not belong together.
    if (is_partial && !progress.was_seen_running) continue;
    const size_t place = by_name ? places.try_emplace(tasks[i].name, rows.size()).first->second : rows.size();
    if (place == rows.size()) rows.push_back({tasks[i].name, tasks[i].tid, 0});
    ++rows[place].tasks;
    LatencyRow sums = progress.sums;
    // The time that a task is charged from another CPU is missing if that CPU's task was not chosen.
    if (is_partial) sums.runtime = std::max(sums.runtime, progress.stayed);
    add_latencies(rows[place], sums);
  }
  std::erase_if(rows, [&](const LatencyRow& row) { return row.delays == 0 && !(is_partial && row.runtime > 0); });
  std::ranges::stable_sort(rows, [&](const LatencyRow& a, const LatencyRow& b) {
    for (const LatencyKey key : order) {
      if (latency_rank(a, key) != latency_rank(b, key)) return latency_rank(a, key) > latency_rank(b, key);
    }
    return a.tid < b.tid;
  });
  return rows;
}

}  // namespace sonde::features
