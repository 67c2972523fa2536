// A live source of records: events opened on a target, their rings, and the threads that drain them.
#pragma once
#include "capture/rings/cpu_watch.h"
#include "capture/rings/drain.h"
#include "capture/targets/target.h"
#include "capture/traces/trace_set.h"
#include "events/opening/open.h"
#include "kernel/machine.h"

namespace sonde::capture {

struct SessionOptions {
  events::Selection selection;
  events::Sampling sampling;
  bool per_thread = false;           // A ring for each thread instead of each CPU. Children are not followed.
  std::optional<size_t> ring_bytes;  // From ring_size_option.
  std::optional<size_t> trace_bytes;
  enum class Snapshots { none, when_asked, also_at_end } snapshots = Snapshots::none;  // In place of the whole trace.
  bool fits_stack_copies = false;  // Copies of fullest_stack_copy bytes shrink to what the rings can take.
  bool starts_paused = false;      // Even a workload is not sampled until set_sampling.
  bool wakes_at_once = false;      // Each record is fetched as it comes.
  int realtime_priority = 0;       // Of the threads that empty the rings, if above 0.
  struct Described {
    bool threads = true, mappings = true, cgroups = true;
  } described;  // Of what is there before the start.
  // One thread drains the CPUs of each such unit. Without one, a thread has about 16.
  std::optional<kernel::CpuUnit> drain_unit;
  std::chrono::milliseconds drain_interval = Drain::usual_interval;
  int hurry_fd = -1;  // See Drain::start.
  std::vector<RecordSource> sources;
  std::function<void(events::Plan&)> adjust_plan;  // The last word on it.
  std::function<void(const events::OpenedEvents&)> on_opened;
};

cli::Option realtime_option(int* priority);

// "lost 3 samples (0.25%)".
std::string loss_text(uint64_t lost, uint64_t kept, std::string_view noun);
Error explain_live_loss(uint64_t lost, uint64_t kept, bool has_filled_a_ring);

class Session {
 public:
  // `workload_pid` is that of a held workload, for Target::Kind::workload.
  static Result<std::unique_ptr<Session>> open(kernel::Kernel& kernel, const SessionOptions& options, Target target,
                                               int workload_pid, Notes& notes);
  // The events that open() would give, for --dry-run.
  static Result<events::OpenedEvents> rehearse(kernel::Kernel& kernel, const SessionOptions& options,
                                               const Target& target, Notes& notes);

  const events::OpenedEvents& opened() const { return opened_; }
  const perfdata::EventTable& events() const { return table_; }
  const Target& target() const { return target_; }
  const events::Targets& targets() const { return targets_; }  // Where the events are open.
  size_t ring_count() const { return rings_.size(); }
  bool samples_kernel() const;
  const TraceSet& traces() const { return traces_; }
  // Between rounds, from the sink.
  Result<> move_traces_to(perfdata::Writer& writer);
  void ask_for_snapshot() { wants_snapshot_ = true; }  // From any thread.
  bool has_filled_a_ring() const { return std::ranges::any_of(rings_, &Ring::has_been_full); }
  // What it has counted and lost so far, with its children. From any thread.
  std::optional<perfdata::Counter> read(const events::OpenedEvent& event, const events::Counter& counter) const;

  // Describes what already runs, and then sends the sink all that the events record. Release the workload afterwards.
  // The sink must last until stop(), or until this object is gone.
  Result<> start(stream::RecordSink& sink);
  Result<> set_sampling(bool on);
  // Call now and then. Where whole CPUs are sampled, takes in those that have come online, and may change failed_fd().
  // Otherwise it warns of them. The error is the sink's.
  Result<> follow_hotplug();
  // See Drain. Only for running tasks, and else -1: a workload's events end before it does if its threads are left out.
  int ended_fd() const { return target_.kind == Target::Kind::tasks ? drain_->ended_fd() : -1; }
  int failed_fd() const { return drain_->failed_fd(); }
  // Delivers the last records and the counts of those that were lost, and finishes the sink.
  Result<> stop();

 private:
  Session(kernel::Kernel& kernel, SessionOptions options, Target target, int workload_pid, Notes& notes);
  Result<> open_events_and_rings(Notes& notes);
  std::vector<std::vector<Ring*>> drain_groups() const;
  Result<> start_drain();
  Result<> describe_existing();
  Result<> describe_losses(std::optional<int> cpu = {});
  Result<> reopen_on(int cpu);

  kernel::Kernel& kernel_;
  SessionOptions options_;
  Target target_;
  int workload_pid_;
  Notes& notes_;
  events::Targets targets_;
  events::OpenedEvents opened_;
  perfdata::EventTable table_;
  Rings rings_;
  TraceSet traces_;
  std::atomic<bool> wants_snapshot_ = false;
  size_t ring_bytes_ = 0;
  std::atomic<bool> is_sampling_ = false;
  std::optional<CpuWatch> cpu_watch_;
  stream::RecordSink* sink_ = nullptr;
  std::unique_ptr<Drain> drain_;
};

}  // namespace sonde::capture
