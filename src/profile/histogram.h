// The per-sample half of making a profile: one worker's count of each distinct kind of sample.
// It handles only numbers, and looks up no name unless a filter or key needs one.
#pragma once
#include "base/tables/run_interner.h"
#include "profile/query.h"
#include "profile/tables/tables.h"

namespace sonde::profile {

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

class alignas(64) Histogram {
 public:
  static constexpr uint32_t no_stack = UINT32_MAX;
  static constexpr size_t max_parts_of_wait = 1'000'000;

  // A stack's innermost frame is kept apart from its callers, which vary far less.
  struct EntryKey {
    uint32_t context;  // In `contexts`.
    resolve::FrameId sampled;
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
  };

  Histogram(const Query& query, const resolve::Recording& recording);

  void add(resolve::Records records, resolve::Worker& worker);

  RunInterner<uint64_t> contexts;  // The event, and then the value of each key that is not about the code.
  RunInterner<resolve::FrameId> stacks;
  DenseMap<EntryKey, Weight> kinds;
  std::vector<EventCount> events;
  ThreadTimes thread_times;  // Under Query::idle_share, for which a context also ends in the thread.
  absl::flat_hash_map<resolve::FrameId, BranchOutcomes> branches;  // By source, for a branch history.
  bool has_overlong_wait = false;  // One that the keys cut into more than max_parts_of_wait.

 private:
  void add_sample(uint32_t event, const perfdata::Sample& sample, resolve::Moment moment, resolve::Worker& worker);
  void add_wait(const perfdata::Sample& wait, resolve::Moment moment, resolve::Worker& worker);
  void count(const Observation& seen, EntryKey& kind, uint64_t period, bool is_wanted);
  std::span<const resolve::FrameId> stack_of(const Observation& seen);
  uint32_t table_event(uint32_t event) const {
    return query_.adds_up_wall_time ? query_.wall_time->wait_event() : event;
  }
  bool is_resolved(resolve::FrameId frame) const;
  void count_pending();

  const Query& query_;
  const resolve::Recording& recording_;
  std::vector<const SortKey*> sample_keys_;
  uint32_t cut_event_ = UINT32_MAX;  // That of the waits, if a key changes in their course.
  bool keeps_stacks_;
  bool reads_stacks_;
  bool has_latency_;
  std::vector<uint64_t> context_;  // The last one, which the next mostly repeats.
  uint32_t context_id_ = 0;
  std::vector<resolve::FrameId> history_;
  // A group of samples is counted together, so that its look-ups wait for memory together.
  std::vector<std::pair<EntryKey, Weight>> pending_;  // Their callers are in pending_stacks_.
  RunList<resolve::FrameId> pending_stacks_;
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
