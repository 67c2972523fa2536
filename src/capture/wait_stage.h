// Turns switches, the samples taken at them and wake-ups into one sample for each wait. Records must come in the order
// of time, with their stacks unwound.
#pragma once
#include <mutex>

#include "capture/record_sink.h"
#include "capture/wait_events.h"
#include "perfdata/side_band.h"
#include "perfdata/wait_sample.h"

namespace sonde::capture {

class WaitStage : public RecordSink {
 public:
  // `output` is `input` through WaitEvents::stored. Both must outlive the stage.
  WaitStage(kernel::Kernel& kernel, const perfdata::EventTable& input, const perfdata::EventTable& output,
            const WaitEvents& waits, FollowedThreads followed, RecordSink& next);

  // From any thread. Only the time while sampling is on counts as waiting.
  void set_sampling(bool on);

  Result<> write(const Chunk& chunk) override;
  Result<> end_round(double backlog) override;
  Result<> finish() override;
  // Before a file ends: writes what the open waits have lasted so far. The rest of each comes in a later sample.
  Result<> cut_open_waits();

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
    uint64_t since = 0;
    uint32_t cpu = 0;
    uint64_t cgroup = 0;
    bool was_sampled = false;  // At the switch that began this wait.
    std::vector<uint64_t> chain;
    uint64_t looked_at = 0;  // When SleeperStage saw `seen_chain`.
    std::vector<uint64_t> seen_chain;
    perfdata::Waker waker;
    std::vector<uint64_t> waker_chain;
  };

  bool take_sample(perfdata::Record record, uint32_t event);
  void take_switch_sample(const perfdata::Sample& sample);
  void take_waking(const perfdata::Sample& sample);
  void take_switch(const perfdata::SwitchRecord& change, const perfdata::Origin& origin);
  void take_task(const perfdata::TaskRecord& task);
  const std::string& name_of_stranger(int32_t tid);
  void write_wait(int32_t tid, Waiter& waiter, uint64_t end, const perfdata::Waker& waker);
  Result<> write_open_waits(uint64_t end);
  uint64_t sampled_time(uint64_t begin, uint64_t end);

  kernel::Kernel& kernel_;
  const perfdata::EventTable& input_;
  const perfdata::EventTable& output_;
  WaitEvents waits_;
  FollowedThreads followed_;
  RecordSink& next_;
  bool keeps_switches_;
  std::vector<perfdata::Sample> samples_;  // One for each event, to decode into.
  absl::flat_hash_map<int32_t, Waiter> waiters_;
  absl::flat_hash_map<int32_t, std::string> strangers_;  // Wakers in this round that the events do not follow.
  Bytes out_;
  uint64_t latest_time_ = 0;
  uint32_t quiet_rounds_ = 0;
  uint64_t waits_written_ = 0;
  std::mutex mutex_;
  std::vector<uint64_t> sampling_changes_;  // On and off in turn.
};

}  // namespace sonde::capture
