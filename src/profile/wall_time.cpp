#include "profile/wall_time.h"

#include "perfdata/wait_sample.h"

namespace sonde::profile {
namespace {

bool is_timer_event(const perfdata::Event& event) {
  return event.attr.type == perfdata::event_type::software && event.attr.config <= perfdata::software_event::task_clock;
}

// A hybrid machine has one for each kind of CPU.
bool is_cycles_at_frequency(const perfdata::Event& event) {
  const perfdata::Attr& attr = event.attr;
  const bool is_cycles = (attr.type == perfdata::event_type::hardware && static_cast<uint32_t>(attr.config) == 0) ||
                         event.name.find("/cycles/") != std::string::npos;
  return is_cycles && attr.freq && attr.sample_period != 0;
}

}  // namespace

std::optional<WallTime> WallTime::of(const perfdata::EventTable& events) {
  const std::vector<perfdata::Event>& all = events.all();
  const auto waits = std::ranges::find_if(all, perfdata::is_wait_event);
  if (waits == all.end()) return std::nullopt;
  WallTime wall;
  wall.wait_event_ = waits - all.begin();
  wall.is_time_.resize(all.size());
  wall.sample_lengths_.resize(all.size());
  wall.is_time_[wall.wait_event_] = true;
  if (const auto timer = std::ranges::find_if(all, is_timer_event); timer != all.end()) {
    wall.is_time_[timer - all.begin()] = true;
    wall.has_running_ = true;
    return wall;
  }
  absl::flat_hash_set<std::pair<uint32_t, uint64_t>> counted;
  for (size_t i = 0; i < all.size(); ++i) {
    if (!is_cycles_at_frequency(all[i]) || !counted.emplace(all[i].attr.type, all[i].attr.config).second) continue;
    wall.sample_lengths_[i] = 1'000'000'000 / all[i].attr.sample_period;
    wall.has_running_ = true;
  }
  return wall;
}

absl::flat_hash_set<int32_t> threads_that_hardly_ran(const ThreadTimes& threads, double share) {
  uint64_t max_running = 0;
  for (const auto& [tid, time] : threads) {
    if (tid != 0) max_running = std::max(max_running, time.running);  // 0 is the kernel's idle loop.
  }
  absl::flat_hash_set<int32_t> idle;
  for (const auto& [tid, time] : threads) {
    if (hardly_ran(time, max_running, share)) idle.insert(tid);
  }
  return idle;
}

}  // namespace sonde::profile
