// How long tasks that could run waited for a CPU.
#pragma once
#include "features/sched/sched_events.h"

namespace sonde::features {

struct LatencyRow {
  std::string name;
  int32_t tid = 0;
  uint32_t tasks = 1;
  uint64_t runtime = 0;
  uint64_t delays = 0;
  uint64_t total_delay = 0;
  uint64_t longest_delay = 0;
  uint64_t longest_start = 0;

  uint64_t mean_delay() const { return delays ? total_delay / delays : 0; }
};

enum class LatencyKey { mean, longest, switches, runtime, tid };

class SchedLatency : public SchedListener {
 public:
  // With a CPU, only the time that was run there and the delays that ended there count.
  explicit SchedLatency(std::optional<uint32_t> cpu) : cpu_(cpu) {}

  void switched(const SchedSwitch& event) override;
  void arrived(const SchedEvent& event, bool is_late) override;
  void lost(uint64_t time) override { last_loss_ = time; }
  void woke(const SchedEvent& event) override;
  void ran(const SchedEvent& event, uint64_t nanoseconds) override;

  // The largest first, by one key after another.
  std::vector<LatencyRow> rows(const SchedReader& reader, bool by_name, std::span<const LatencyKey> order) const;
  uint64_t wakeups() const { return wakeups_; }

 private:
  struct Progress {
    enum class State { unseen, asleep, ready, running } state = State::unseen;
    uint64_t ready_since = 0;
    LatencyRow sums;
    uint64_t stayed = 0;  // On CPUs, by the switches.
    bool was_seen_running = false;
  };
  Progress& progress_of(const SchedTask& task, uint64_t time);

  std::optional<uint32_t> cpu_;
  ByTask<Progress> progress_;
  uint64_t wakeups_ = 0;
  uint64_t last_loss_ = 0;
};

}  // namespace sonde::features
