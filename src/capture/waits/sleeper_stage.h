// Finds out where a thread waits when no sample told: it was asleep before the recording, sampling was paused, the
// sample was lost, or this user gets none. procfs gives a blocked thread's stack pointer and program counter, and its
// stack holds still, so this stage makes the sample that the kernel would have. Its period is the time of the look.
#pragma once
#include "capture/waits/wait_events.h"
#include "stream/record_sink.h"

namespace sonde::capture {

class SleeperStage : public stream::RecordSink {
 public:
  SleeperStage(kernel::Kernel& kernel, const perfdata::EventTable& events, const WaitEvents& waits,
               FollowedThreads followed, stream::RecordSink& next)
      : kernel_(kernel), events_(events), waits_(waits), followed_(std::move(followed)), next_(next) {}

  Result<> write(const stream::Chunk& chunk) override;
  Result<> end_round(double backlog) override;
  Result<> finish() override { return next_.finish(); }

 private:
  struct LastSwitch {
    int32_t pid = 0;
    uint64_t time = 0;
    bool is_asleep = false;
  };

  void note_switch(perfdata::Record record);
  void look_at(int32_t pid, int32_t tid, Bytes& out);

  kernel::Kernel& kernel_;
  const perfdata::EventTable& events_;
  WaitEvents waits_;
  FollowedThreads followed_;
  stream::RecordSink& next_;
  absl::flat_hash_map<int32_t, LastSwitch> switched_;  // In this round.
  bool follows_sample_ = false;                        // The last record was a sample of a switch.
  uint64_t latest_time_ = 0;
};

}  // namespace sonde::capture
