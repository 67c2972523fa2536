// Turns switches, the samples taken at them and wake-ups into one sample for each wait. Records must come in the order
// of time, with their stacks unwound.
#pragma once
#include <atomic>
#include <deque>
#include <mutex>

#include "capture/waits/wait_chain.h"
#include "capture/waits/wait_events.h"
#include "perfdata/side_band.h"
#include "perfdata/wait_sample.h"
#include "stream/record_sink.h"

namespace sonde::capture {

class WaitStage : public stream::RecordSink {
 public:
  // `output` is `input` through WaitEvents::stored. Both must outlive the stage.
  WaitStage(kernel::Kernel& kernel, const perfdata::EventTable& input, const perfdata::EventTable& output,
            const WaitEvents& waits, FollowedThreads followed, stream::RecordSink& next);

  // From any thread. Only the time while sampling is on counts as waiting.
  void set_sampling(bool on);

  Result<> write(const stream::Chunk& chunk) override;
  Result<> end_round(double backlog) override;
  Result<> finish() override;
  // Before a file ends: writes what the open waits have lasted so far. The rest of each comes in a later sample.
  Result<> cut_open_waits();

  void cut_open_waits_every(std::chrono::nanoseconds interval) { cut_interval_ = interval.count(); }

  uint64_t waits_written() const { return waits_written_; }

 private:
  struct Waiter {
    enum class State {
      running,
      waiting,
      unproven,  // Waiting if it turns out to be: it may be running, or not followed at all.
    };
    int32_t pid = 0;
    State state = State::running;
    uint64_t began = 0;
    uint64_t since = 0;  // Later than that, once a part of the wait has been written.
    uint32_t cpu = 0;
    uint64_t cgroup = 0;
    bool was_sampled = false;   // At the switch that began this wait.
    bool is_drawn = false;      // That sample also stands for `skipped_time`.
    uint64_t skipped_time = 0;  // Of the short waits that BPF has dropped.
    std::vector<uint64_t> chain;
    uint64_t looked_at = 0;  // When SleeperStage saw `seen_chain`.
    std::vector<uint64_t> seen_chain;
    uint64_t seen_futex = 0;
    uint64_t argument = 0;  // Of the system call in which it was sampled.
    uint64_t deadline = 0;  // Of its timeout.
    uint64_t deadline_set = 0;
    perfdata::Waker waker;
    std::vector<uint64_t> waker_chain;
    uint8_t waking_flags = 0;
    perfdata::Waker offered_by;  // Whose stack BPF has sent last, and when. It may come before the waking or after it.
    std::vector<uint64_t> offered_chain;
    std::shared_ptr<const Blame> blame;  // Of `waker`.
    std::vector<BlamedPart> earlier_parts;
    RecentSleeps sleeps;
    int32_t outer_tid = 0;  // Inside a pid namespace, once it is known.
    std::string name;       // Until then.
  };
  // Of a thread whose outer id is not known yet.
  struct StrayWaking {
    std::string woken_name;
    perfdata::Waker waker;
    std::vector<uint64_t> chain;
    uint8_t flags = 0;
  };

  bool take_sample(perfdata::Record record, uint32_t event);
  void take_switch_sample(const perfdata::Sample& sample);
  void take_waking(const perfdata::Sample& sample);
  void take_waker_stack(const perfdata::Sample& sample);
  void use_offered_chain(Waiter& waiter) const;
  void take_timer(const perfdata::Sample& sample, bool is_timeout);
  void take_outer_id(const perfdata::Sample& sample);
  void take_switch(const perfdata::SwitchRecord& change, const perfdata::Origin& origin);
  void take_task(const perfdata::TaskRecord& task);
  perfdata::Waker read_waker(const perfdata::Sample& sample, std::vector<uint64_t>& chain);
  void trim_waker_chain(int32_t tid, uint8_t flags, std::vector<uint64_t>& chain) const;
  void blame_waker(int32_t tid, Waiter& waiter);
  void keep_stray_waking(const perfdata::Sample& sample);
  void adopt_stray_waking(int32_t tid, Waiter& waiter);
  void end_wait(int32_t tid, Waiter& waiter, uint64_t end);
  const std::string& name_of_stranger(int32_t tid);
  static const std::vector<uint64_t>* known_chain(const Waiter& waiter, uint64_t end);
  static WaitSite place_of(const Waiter& waiter, uint64_t end);
  void write_wait(int32_t tid, const Waiter& waiter, uint64_t end, ByteSpan ending);
  void write_skipped_time(int32_t tid, Waiter& waiter, uint64_t end);
  void cut_at_pauses(uint64_t time);
  void write_open_waits(uint64_t end);
  uint64_t sampled_time(uint64_t begin, uint64_t end);

  kernel::Kernel& kernel_;
  const perfdata::EventTable& input_;
  const perfdata::EventTable& output_;
  WaitEvents waits_;
  FollowedThreads followed_;
  stream::RecordSink& next_;
  bool keeps_switches_;
  std::vector<perfdata::Sample> samples_;  // One for each event, to decode into.
  absl::flat_hash_map<int32_t, Waiter> waiters_;
  absl::flat_hash_map<int32_t, std::string> strangers_;  // Wakers in this round that the events do not follow.
  absl::flat_hash_map<int32_t, int32_t> inner_tids_;     // By outer id.
  std::deque<StrayWaking> stray_wakings_;
  WaitClues clues_;
  uint64_t last_loss_ = 0;
  Bytes out_;
  uint64_t latest_time_ = 0;
  uint64_t cut_interval_ = 0, last_cut_ = 0;
  uint32_t quiet_rounds_ = 0;
  uint64_t waits_written_ = 0;
  std::mutex mutex_;
  std::vector<uint64_t> sampling_changes_;  // On and off in turn.
  std::atomic<size_t> pauses_ = 0;
  size_t pauses_passed_ = 0;
};

// For a stream whose start has been thrown away: shortens the waits that began before the first of these records, as
// nothing is left of what else happened then.
void trim_waits_to_start(std::deque<stream::Chunk>& chunks, const perfdata::EventTable& events);

}  // namespace sonde::capture
