// Follows a stream of records in the order of time: joins each system call's entry, copies and exit, and prints the
// calls and the other events.
#pragma once
#include <deque>
#include <set>

#include <absl/container/flat_hash_set.h>

#include "features/trace/call_events.h"
#include "features/trace/event_roles.h"
#include "features/trace/trace_lines.h"
#include "resolve/recording.h"

namespace sonde::features {

struct TraceSettings {
  TraceStyle style;
  tracepoints::SyscallSet calls;  // Those to show. Others in the stream still tell of descriptors.
  bool names_descriptors = true;  // Only if the stream has every call that changes them.
  std::set<int32_t> hidden_tasks;
  std::set<int32_t> shown_processes, shown_threads;  // If both are empty, all are shown.

  bool shows_lines = true;
  bool shows_summary = false;
  SummaryStyle summary;
  bool only_failures = false;
  uint64_t min_duration = 0;  // In nanoseconds.
  uint64_t max_lines = UINT64_MAX;
  size_t max_frames = SIZE_MAX;
  size_t min_frames = 0;  // A line with a shorter stack is left out.
  bool sums_runtime = false;
  bool kernel_frames_of_calls = false;
};

class Tracer {
 public:
  // All that it is given by reference must outlive it.
  Tracer(TraceSettings settings, std::vector<EventRole> roles, const tracepoints::SyscallTable& table,
         const tracepoints::Formats& formats, resolve::Recording& recording, Output& out);

  // For what a process had open before the stream began.
  OpenFiles& files_of(int32_t pid) { return files_[pid]; }

  // To be run over the recording's records.
  resolve::Pass pass();
  // Enough has been printed, or the output has failed.
  bool is_done() const { return lines_left_ == 0 || out_.failed(); }
  // Prints the calls that have not returned, and the summary.
  void finish();

  uint64_t lost() const { return std::max(lost_in_stream_, lost_by_counters_); }
  uint64_t samples() const { return samples_; }

 private:
  struct Thread {
    // A call that has returned waits for the copies that are made at its exit.
    enum class State { idle, in_call, awaits_copies };
    State state = State::idle;
    int32_t pid = 0;
    int32_t key = 0;  // In threads_.
    bool has_called_since_loss = false;
    bool is_shown = true;  // One that is not still changes its process's descriptors.
    LineOwner owner;
    TracedCall call;
    uint8_t awaited = 0;                     // A bit for each argument whose copy is still to come.
    std::optional<uint8_t> copies_if_begun;  // Those that the call's beginning was printed with.
    std::vector<resolve::FrameId> stack;
    ThreadTotals* totals = nullptr;
    const std::string* cgroup = nullptr;  // Only for a summary by cgroup.
  };

  void take(resolve::Records records, resolve::Worker& worker);
  void take_side_band(const perfdata::OrderedRecord& record);
  void take_task(const perfdata::TaskRecord& task);
  void take_loss(uint64_t count);
  void take_sample(uint32_t event, const perfdata::Sample& sample, resolve::Moment moment, resolve::Resolver& resolver);
  void take_other(Thread& thread, uint32_t event, const perfdata::Sample& sample, resolve::Resolver& resolver);

  bool print_call_event(Thread& thread, uint32_t event, ByteSpan raw);

  void enter(Thread& thread, const EventRole& role, const perfdata::Sample& sample);
  void leave(Thread& thread, const EventRole& role, const perfdata::Sample& sample);
  void take_copy(Thread& thread, ByteSpan raw);
  static void take_path(Thread& thread, const EventRole& role, ByteSpan raw);
  void begin_call(Thread& thread, int64_t number);
  void keep_stack(Thread& thread, uint32_t event, const perfdata::Sample& sample, resolve::Resolver& resolver) const;
  void end_call(Thread& thread);
  void give_up_call(Thread& thread);
  void print_beginning(Thread& thread);
  void interrupt_latest_call();

  bool is_chosen(const Thread& thread) const { return thread.is_shown && settings_.calls[thread.call.slot]; }
  bool is_shown(const perfdata::Sample& sample) const;
  bool filters_by_outcome() const {
    return settings_.only_failures || settings_.min_duration > 0 || settings_.min_frames > 0;
  }
  OpenFiles* files_of(const Thread& thread) {
    return settings_.names_descriptors && thread.pid != 0 ? &files_[thread.pid] : nullptr;
  }
  ThreadTotals* count_event(Thread& thread);
  void write_lines();

  TraceSettings settings_;
  std::vector<EventRole> roles_;
  const tracepoints::SyscallTable& table_;
  resolve::Recording& recording_;
  const perfdata::EventTable& events_;
  Output& out_;
  profile::NamespaceIds ids_;
  TraceLines lines_;
  std::vector<std::optional<CallEvent>> call_events_;  // By event.
  TracedCall event_call_;
  bool expects_copies_ = false;
  bool shows_fields_ = false;

  std::vector<resolve::Records> windows_;  // By worker.
  // By id. A thread outside the recorder's pid namespace has none, and goes by the machine's, negated.
  absl::flat_hash_map<int32_t, Thread> threads_;
  absl::flat_hash_set<int32_t> callers_since_loss_;
  absl::flat_hash_map<int32_t, OpenFiles> files_;
  absl::flat_hash_set<int32_t> narrow_processes_;  // Those that run 32-bit programs.
  std::deque<ThreadTotals> totals_;
  std::optional<int32_t> latest_caller_;
  uint64_t lines_left_;
  uint64_t samples_ = 0;
  uint64_t lost_in_stream_ = 0;
  uint64_t lost_by_counters_ = 0;  // The recorder's closing count covers the same losses, and the last ones too.
};

}  // namespace sonde::features
