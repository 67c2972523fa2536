#include "features/stat/counted_run.h"

#include <fmt/format.h>

namespace sonde::features {
namespace {

using std::chrono::milliseconds;

// The kernel does not say when the thread of a counter without a ring has ended.
constexpr milliseconds task_check_interval{50};

uint64_t timeval_ns(const timeval& time) {
  return time.tv_sec * uint64_t{1'000'000'000} + time.tv_usec * uint64_t{1000};
}

}  // namespace

events::Targets counting_targets(const capture::Target& target, const StatOptions& options, int workload_pid) {
  events::Targets targets = target.event_targets(capture::Target::Spread::per_thread, workload_pid);
  targets.starts_at_exec &= options.delay_ms == 0;
  return targets;
}

Result<std::unique_ptr<CountedRun>> CountedRun::prepare(const CountingJob& job, const events::Plan& plan) {
  std::unique_ptr<CountedRun> run(new CountedRun(job));
  if (!job.command.empty()) {
    run->workload_ = SONDE_TRY(
        capture::Workload::start_held(job.command, job.supervisor, {.output_to_stderr = job.output_is_taken}));
  }
  capture::Target target = job.target;
  SONDE_TRY(target.open_on_all_threads(job.kernel, [&]() -> Result<> {
    run->events_ = {};
    run->targets_ = counting_targets(target, job.options, run->workload_ ? run->workload_->pid() : 0);
    run->events_ = SONDE_TRY(events::open_plan(job.kernel, plan, run->targets_, job.notes, events::Unsupported::keep));
    return {};
  }));
  return run;
}

Result<events::Readings> CountedRun::count(const std::function<Result<>()>& on_start,
                                           const IntervalHandler& on_interval) {
  SONDE_TRY(start());
  SONDE_TRY(on_start());
  SONDE_TRY(wait_for_end(on_interval));
  // Stopped first, so that the counters that are read last have not counted for longer.
  SONDE_TRY(events_.set_enabled(job_.kernel, false));
  return read();
}

Result<> CountedRun::start() {
  times_at_start_ = cpu_times();
  started_ = Clock::now();
  if (job_.options.delay_ms == 0) SONDE_TRY(events_.start(job_.kernel));
  return workload_ ? workload_->release() : Result<>();
}

Result<> CountedRun::wait_for_end(const IntervalHandler& on_interval) {
  using Wake = capture::Supervisor::Wake;
  constexpr Clock::time_point never = Clock::time_point::max();
  const StatOptions& options = job_.options;
  const bool watches_tasks = job_.target.kind == capture::Target::Kind::tasks;
  const auto from_start = [&](int64_t ms) { return ms > 0 ? started_ + milliseconds(ms) : never; };
  Clock::time_point enable_at = from_start(options.delay_ms);
  const Clock::time_point stop_at = from_start(options.timeout_ms);
  // The time of a delay is part of no interval, and not of the elapsed time.
  if (enable_at != never) started_ = enable_at;
  Clock::time_point interval_end = from_start(options.interval_ms);

  for (uint32_t intervals = 0;;) {
    const Clock::time_point deadline =
        std::min({enable_at, stop_at, interval_end, watches_tasks ? Clock::now() + task_check_interval : never});
    pollfd control{.fd = job_.control ? job_.control->fd() : -1, .events = POLLIN};
    const Wake wake = job_.supervisor.wait(workload_.get(), deadline == never ? std::nullopt : std::optional(deadline),
                                           {&control, 1});
    workload_ended_ = wake == Wake::workload_ended;
    if (workload_ended_ || wake == Wake::stop_signal) return {};
    if (wake == Wake::descriptor) SONDE_TRY(obey_control());

    const Clock::time_point now = Clock::now();
    if (now >= enable_at) {
      enable_at = never;
      started_ = now;
      times_at_start_ = cpu_times();
      SONDE_TRY(events_.set_enabled(job_.kernel, true));
    }
    if (now >= stop_at || (watches_tasks && !job_.target.has_live_task(job_.kernel))) return {};
    if (now < interval_end) continue;
    if (++intervals == options.interval_count) return {};  // The final reading is the last interval's.
    SONDE_TRY(on_interval(SONDE_TRY(read())));
    // From the start rather than from now, so that the intervals do not drift.
    while (interval_end <= now) interval_end += milliseconds(options.interval_ms);
  }
}

Result<> CountedRun::obey_control() {
  job_.control->receive();
  while (const auto command = job_.control->next_command()) {
    if (command == "enable" || command == "disable") {
      SONDE_TRY(events_.set_enabled(job_.kernel, command == "enable"));
      job_.notes.detail(fmt::format("events {}d", *command));
    } else if (command != "ping") {
      job_.notes.warn(
          {fmt::format("ignoring the control command '{}'", *command), "there are enable, disable and ping"});
    }
    job_.control->acknowledge();
  }
  return {};
}

CpuTimes CountedRun::cpu_times() const {
  const auto needs_times = [](const events::OpenedEvent& event) {
    return event.tool == events::Tool::user_time || event.tool == events::Tool::system_time;
  };
  if (std::ranges::none_of(events_.events, needs_times)) return {};
  if (!workload_ended_ || job_.target.kind != capture::Target::Kind::workload)
    return read_cpu_times(job_.kernel, targets_);
  return {timeval_ns(workload_->usage().ru_utime), timeval_ns(workload_->usage().ru_stime)};
}

Result<events::Readings> CountedRun::read() {
  const int64_t elapsed = std::max<int64_t>(0, std::chrono::nanoseconds(Clock::now() - started_).count());
  events::Readings readings = SONDE_TRY(read_counters(job_.kernel, events_));
  readings.elapsed_ns = elapsed;
  const CpuTimes times = cpu_times();
  for (size_t index = 0; index < events_.events.size(); ++index) {
    const events::Tool tool = events_.events[index].tool;
    if (tool == events::Tool::none) continue;
    const auto since_start = [&](auto field) { return times.*field - std::min(times.*field, times_at_start_.*field); };
    const uint64_t value =
        tool == events::Tool::duration_time
            ? readings.elapsed_ns
            : since_start(tool == events::Tool::user_time ? &CpuTimes::user_ns : &CpuTimes::system_ns);
    // One total for all targets, which is shown with the first of them.
    readings.by_event[index] = {{targets_.cpus.empty() ? -1 : targets_.cpus.front(),
                                 targets_.threads.empty() ? -1 : targets_.threads.front(), value, readings.elapsed_ns,
                                 readings.elapsed_ns}};
  }
  return readings;
}

}  // namespace sonde::features
