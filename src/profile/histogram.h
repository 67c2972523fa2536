// The one aggregator: a worker's sum for each distinct event, key values and stack. Tables, call trees, flame graphs,
// exports and annotations are all made from it. It handles only numbers, and looks up no symbol unless the query has
// to.
#pragma once
#include <deque>

#include "profile/frame_merger.h"

namespace sonde::profile {

struct Weight {
  uint64_t period = 0;
  uint64_t samples = 0;  // Of the heap: the allocations that they stand for.
  uint64_t latency = 0;  // The period, divided among the threads that ran at the time.

  Weight& operator+=(const Weight& more) {
    period += more.period;
    samples += more.samples;
    latency += more.latency;
    return *this;
  }
  Weight operator-(const Weight& part) const {
    return {period - part.period, samples - part.samples, latency - part.latency};
  }
};

// Sums over the times that one branch instruction was seen.
struct BranchOutcomes {
  uint64_t taken = 0;
  uint64_t predicted = 0;
  uint64_t mispredicted = 0;
  uint64_t cycles = 0;

  BranchOutcomes& operator+=(const BranchOutcomes& more) {
    return *this = {taken + more.taken, predicted + more.predicted, mispredicted + more.mispredicted,
                    cycles + more.cycles};
  }
};

// Cuts time into slices whose length is the least power of two that makes them few enough.
struct TimeSlicer {
  static constexpr uint32_t max_slices = 512;
  static constexpr uint64_t no_slice = UINT64_MAX;

  bool empty() const { return first > last; }
  void include(uint64_t from, uint64_t to);
  uint64_t slice_at(uint64_t time) const { return time >> shift; }

  uint64_t first = UINT64_MAX;
  uint64_t last = 0;
  int shift = 10;
};

class alignas(64) Histogram {
 public:
  static constexpr uint32_t no_stack = UINT32_MAX;
  static constexpr size_t max_parts_of_wait = 1'000'000;

  // A stack's innermost frame is kept apart from its callers, which vary far less.
  struct EntryKey {
    uint32_t context;          // In `contexts`.
    resolve::FrameId sampled;  // Its function gets the Self.
    resolve::FrameId innermost;
    uint32_t callers;  // In `stacks`, or no_stack.

    bool operator==(const EntryKey&) const = default;
    uint32_t hash() const {
      const auto [low, high] = std::bit_cast<std::array<uint64_t, 2>>(*this);
      return hash_words(low, high);
    }
  };
  struct EventCount {
    uint64_t samples = 0;
    Weight filtered_out;
    uint64_t min_period = UINT64_MAX;  // These two only if the query heeds time.
    uint64_t max_period = 0;
  };
  struct TimedEntry {
    uint64_t time;  // For a wait, its start.
    uint64_t period;
    EntryKey key;
  };

  Histogram(const Query& query, const resolve::Recording& recording);

  void add(resolve::Records records, resolve::Worker& worker);

  // Each is the event, and then the value of each key that is not about the code. The thread follows under
  // Query::idle_share, and the slice under Time::in_slices.
  RunInterner<uint64_t> contexts;
  RunInterner<resolve::FrameId> stacks;
  DenseMap<EntryKey, Weight> weights;
  std::vector<EventCount> events;
  TimeSlicer slicer;
  std::deque<TimedEntry> timed_entries;  // If it has_each_time.
  bool has_each_time;                    // Under Time::of_each_sample, and until Query::most_timed_samples is passed.
  ThreadTimes thread_times;              // Under Query::idle_share.
  absl::flat_hash_map<resolve::FrameId, BranchOutcomes> branches;  // By source, for a branch history.
  bool has_overlong_wait = false;  // One that the keys cut into more than max_parts_of_wait.

 private:
  bool counts_plainly() const;
  void add_plain_sample(resolve::SampleView& view);
  void add_sample(resolve::SampleView& view);
  EntryKey key_of(resolve::FrameId sampled, std::span<const resolve::FrameId> stack);
  void add_branches(resolve::SampleView& view, bool is_wanted);
  void add_in_parts(const resolve::SampleView& wait);
  bool merge_frames(resolve::SampleView& view, resolve::FrameId& sampled);
  void drop_callees(resolve::SampleView& view, resolve::FrameId& sampled);
  void count(const resolve::SampleView& view, EntryKey key, uint64_t period, bool is_wanted);
  void count_in_time(const resolve::SampleView& view, EntryKey key, Weight weight);
  void make_room_in_time(const resolve::SampleView& view);
  std::optional<perfdata::TimeSpan> span_of(const resolve::SampleView& view) const;
  resolve::FrameId fold_stack(const resolve::SampleView& view);
  std::span<const resolve::FrameId> stack_of(const resolve::SampleView& view);
  uint32_t table_event(uint32_t event) const { return query_.adds_up_wall_time ? wait_event_ : event; }
  bool is_resolved(resolve::FrameId frame) const;
  void set_context(size_t index, uint64_t value) { has_new_context_ |= std::exchange(context_[index], value) != value; }
  uint32_t context_id() {
    return std::exchange(has_new_context_, false) ? context_id_ = contexts.intern(context_) : context_id_;
  }
  void count_pending();

  const Query& query_;
  const resolve::Recording& recording_;
  std::vector<const SortKey*> sample_keys_;
  std::optional<FrameMerger> merger_;
  uint32_t wait_event_ = UINT32_MAX;
  uint32_t cut_event_ = UINT32_MAX;  // That of the waits, if a key changes in their course.
  std::optional<perfdata::HeapEvents> heap_events_;
  bool keeps_stacks_;
  bool reads_stacks_;
  bool has_latency_;
  bool has_new_context_ = true;
  std::vector<uint64_t> context_;  // The last one, which the next mostly repeats.
  uint32_t context_id_ = 0;
  std::vector<resolve::FrameId> folded_;
  std::vector<resolve::FrameId> history_;
  absl::flat_hash_map<const resolve::Function*, bool> absorbers_;  // What Query::absorbs_callees has said.
  // A group of samples is counted together, so that its look-ups wait for memory together.
  GrowingArray<std::pair<EntryKey, Weight>> pending_;  // Their callers are in pending_stacks_.
  RunList<resolve::FrameId> pending_stacks_;
  struct PendingTime {
    uint64_t time;
    uint64_t period;
    size_t index;  // In pending_.
  };
  std::vector<PendingTime> pending_times_;
};

// Goes through the recording, and returns each worker's histogram. `pass` can add its own `take`, and its `progress`.
Result<std::vector<Histogram>> count_samples(resolve::Recording& recording, const Query& query,
                                             resolve::Pass pass = {});

struct HiddenThreads {
  size_t count = 0;
  double share_of_waiting = 0;
};
// Under Query::idle_share, once all samples are in: takes out those of the threads that hardly ran.
HiddenThreads hide_idle_threads(std::span<Histogram> histograms, const Query& query);

}  // namespace sonde::profile
