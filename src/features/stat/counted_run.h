// One run of `stat`: from the workload's start to the last reading of the counters.
#pragma once
#include "capture/control_channel.h"
#include "capture/targets/workload.h"
#include "features/stat/counter_reader.h"
#include "features/stat/planning.h"

namespace sonde::features {

// What stays the same from one run to the next.
struct CountingJob {
  kernel::Kernel& kernel;
  Notes& notes;
  capture::Supervisor& supervisor;
  const StatOptions& options;
  const capture::Target& target;
  std::span<const std::string> command;
  capture::ControlChannel* control = nullptr;
  bool output_is_taken = false;  // A recording goes to standard output.
};

class CountedRun {
 public:
  using IntervalHandler = std::function<Result<>(const events::Readings& totals)>;

  // The workload exists and the events are open, but nothing runs yet.
  static Result<std::unique_ptr<CountedRun>> prepare(const CountingJob& job, const events::Plan& plan);

  events::OpenedEvents& events() { return events_; }
  // Until the workload or the target ends, the time is up, or a signal says to stop.
  Result<events::Readings> count(const std::function<Result<>()>& on_start, const IntervalHandler& on_interval);

  // Null unless there is a workload and it ended by itself.
  const capture::Workload* ended_workload() const { return workload_ended_ ? workload_.get() : nullptr; }

 private:
  using Clock = capture::Supervisor::Clock;

  explicit CountedRun(const CountingJob& job) : job_(job) {}
  Result<> start();
  Result<> wait_for_end(const IntervalHandler& on_interval);
  Result<> obey_control();
  Result<events::Readings> read();
  CpuTimes cpu_times() const;

  const CountingJob& job_;
  events::Targets targets_;
  std::unique_ptr<capture::Workload> workload_;
  events::OpenedEvents events_;
  Clock::time_point started_;
  CpuTimes times_at_start_;
  bool workload_ended_ = false;
};

// The targets of the events. With a delay, they do not start at the workload's exec.
events::Targets counting_targets(const capture::Target& target, const StatOptions& options, int workload_pid);

}  // namespace sonde::features
