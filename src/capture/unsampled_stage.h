// Accounts for the CPU time that no sample stands for. Each new thread starts a whole period away from its first
// sample, so a program of short threads can go all but unseen. The event's own count knows better.
#pragma once
#include <chrono>

#include "capture/session.h"
#include "perfdata/extension_record.h"

namespace sonde::capture {

class UnsampledStage : public stream::RecordSink {
 public:
  // False for CPUs, whose periods run on from thread to thread, and for events that do not measure CPU time.
  static bool applies_to(const Session& session);
  UnsampledStage(const Session& session, stream::RecordSink& next);

  Result<> write(const stream::Chunk& chunk) override;
  Result<> end_round(double backlog) override;
  Result<> finish() override;

  const perfdata::Unsampled& total() const { return total_; }
  uint64_t threads() const { return threads_; }  // That began during the recording.

 private:
  using Clock = std::chrono::steady_clock;

  std::optional<uint64_t> read_count() const;
  Result<> account(uint64_t counted, int64_t min_missed);

  const Session& session_;
  stream::RecordSink& next_;
  std::vector<bool> is_accounted_;         // By event.
  std::vector<perfdata::Sample> samples_;  // One for each event, to decode into.
  uint64_t sampled_ = 0;                   // The sum of their periods.
  uint64_t latest_time_ = 0;
  uint64_t threads_ = 0;
  std::optional<uint64_t> count_;  // Read a moment ago; its samples may still be on their way.
  Clock::time_point settled_at_, next_reading_;
  perfdata::Unsampled total_;
};

}  // namespace sonde::capture
