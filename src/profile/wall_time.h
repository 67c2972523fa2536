// Weighs the samples of a recording made with --off-cpu as time, so that running and waiting can be added up.
#pragma once
#include <optional>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "perfdata/event_table.h"

namespace sonde::profile {

class WallTime {
 public:
  // Empty if the recording has no waits.
  static std::optional<WallTime> of(const perfdata::EventTable& events);

  uint32_t wait_event() const { return wait_event_; }
  bool is_waiting(uint32_t event) const { return event == wait_event_; }
  // True for the waits, and for the one event that stands for running: a timer, or else cycles at a frequency.
  bool counts(uint32_t event) const { return is_time_[event] || sample_lengths_[event] != 0; }
  bool has_running() const { return has_running_; }
  // A wait lasted this long up to the sample's time. 0 for an event that does not count.
  uint64_t nanoseconds(uint32_t event, const perfdata::Sample& sample) const {
    return is_time_[event] ? sample.period : sample_lengths_[event];
  }

 private:
  uint32_t wait_event_ = 0;
  bool has_running_ = false;
  std::vector<bool> is_time_;             // By event: its periods are nanoseconds.
  std::vector<uint64_t> sample_lengths_;  // By event: what one of its samples stands for otherwise.
};

struct ThreadTime {
  uint64_t running = 0;
  uint64_t waiting = 0;
};
using ThreadTimes = absl::flat_hash_map<int32_t, ThreadTime>;

constexpr double usual_idle_share = 0.01;

// It ran for less than `share` of its time, and for less than a tenth as long as the thread that ran most. The second
// test keeps workers that all queue for one lock.
inline bool hardly_ran(ThreadTime thread, uint64_t max_running, double share = usual_idle_share) {
  return static_cast<double>(thread.running) < share * static_cast<double>(thread.running + thread.waiting) &&
         thread.running < max_running / 10;
}

absl::flat_hash_set<int32_t> threads_that_hardly_ran(const ThreadTimes& threads, double share = usual_idle_share);

}  // namespace sonde::profile
