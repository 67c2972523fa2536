// Each stay of a task on a CPU, with the wait before it, and the sums of those for each task and idle CPU.
#pragma once
#include <map>

#include "features/sched/sched_events.h"

namespace sonde::features {

struct Stay {
  uint64_t end = 0;  // Cut to the span of time that is looked at.
  uint64_t run = 0;
  uint64_t wait = 0;              // Since the task last left a CPU.
  uint64_t delay = 0;             // The part of that in which it could have run.
  uint64_t before_migration = 0;  // The part of the delay that it spent on another CPU's queue.
};

struct StaySums {
  uint64_t count = 0;
  uint64_t run = 0, shortest = UINT64_MAX, longest = 0;
  double mean = 0, squares = 0;  // Of the runs, and of their distances from the mean.
  uint64_t sleep = 0, io_wait = 0, preempted = 0, delay = 0;
  uint64_t migrations = 0;

  void add_run(uint64_t nanoseconds);
  double relative_error() const;  // Of the mean, in percent.
};

struct HistoryFilter {
  std::vector<int> cpus, priorities;  // Sorted. An empty list lets all through.
  std::vector<int> pids, tids;
  perfdata::TimeSpan span{0, UINT64_MAX};
  bool idle_only = false;  // An idle stay counts for the task that ran before it.

  bool has_cpu(uint32_t cpu) const { return cpus.empty() || std::ranges::binary_search(cpus, static_cast<int>(cpu)); }
  bool has_time(uint64_t time) const { return span.first <= time && time <= span.last; }
  bool has_task(const SchedTask& task) const;
};

class SchedHistory {
 public:
  struct Record {
    StaySums sums;
    uint64_t left = 0, ready = 0, migrated = 0;  // Times, or 0.
    char state = 0;
  };
  struct IdleSum {
    uint64_t time = 0, count = 0;
  };
  struct Cpu {
    uint64_t last_switch = 0;
    Record idle;
    const SchedTask* before_idle = nullptr;
    std::vector<resolve::FrameId> stack_before_idle;
    std::map<std::vector<resolve::FrameId>, IdleSum> idle_by_stack;
  };

  explicit SchedHistory(HistoryFilter filter) : filter_(std::move(filter)) {}

  // The stay that the switch ends, if it passes the filter.
  std::optional<Stay> add_switch(const SchedSwitch& event);
  // These say whether the event passes the filter.
  bool add_wakeup(const SchedEvent& event);
  bool add_migration(const SchedEvent& event);
  void add_loss(uint64_t time) { last_loss_ = time; }

  const HistoryFilter& filter() const { return filter_; }
  const std::deque<Record>& tasks() const { return tasks_.all(); }
  const std::vector<Cpu>& cpus() const { return cpus_; }
  uint64_t elapsed() const { return seen_.last - std::min(seen_.first, seen_.last); }

 private:
  std::optional<Stay> measure(const SchedSwitch& event, const Record& record, const Cpu& cpu) const;
  void credit_idle_time(const Stay& stay, Cpu& cpu);
  bool passes(const SchedEvent& event) const;

  HistoryFilter filter_;
  ByTask<Record> tasks_;
  std::vector<Cpu> cpus_;
  perfdata::TimeSpan seen_;
  uint64_t last_loss_ = 0;
};

}  // namespace sonde::features
